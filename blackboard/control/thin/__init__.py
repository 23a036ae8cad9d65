"""A team's worker on a thin client. Handlers run there; the server decides and signs.

A worker's requests may each reach another server, so each says all that is needed to answer it.

| Module | Side | Holds |
| --- | --- | --- |
| `port`, `outbox`, `stage` | client | the worker's `Port`; batches of writes; staging |
| `turns`, `crews` | server | the calls of the worker's own thread; its scheduler |
| `commits`, `staged` | server | the steps, waits and endings that it may write |
| `limits` | server | what a token lets a worker see |
"""
