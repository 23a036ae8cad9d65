"""Teams: subscriptions, breakers and the agenda."""
