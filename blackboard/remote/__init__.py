"""A thin client: a board that is reached through `blackboard serve`, with nothing on this host.

It is the same `Board` with a `RemoteSession`, for which `session.remote` is true. A verb checks its
arguments here, and its body runs on the server. The session has an author, threads and a clock, but
no index: `view`, `write` and `replica` raise. Code that needs those marks a function as internal:

    from blackboard.kernel.write.internal import internal

    @internal(writes=True)
    def park(session: Session, id: str, blob: bytes) -> list[Event]: ...

    park(session, id, blob)              # on a local board, a plain call with no checks
    await park.aio(session, id, blob)

- The function's first parameter is `session`, `board`, or the `self` of a `Verbs` class. The server
  makes one for each call, with the token's limits and the caller's agent, run, cause and moment.
  To act as another of the token's agents, replace the session's author.
- The server runs only the functions that are listed, in a feature's manifest under `internal` or in
  `answers.OUTSIDE_FEATURES`. Both sides identify a function by its module and its name. After a
  change that an older client or server would misread, raise `wire.PROTOCOL`.
- Arguments and results are what `wire` carries: JSON's types, bytes, times, tuples, sets, enums,
  models, named tuples, dataclasses and pages. The server checks arguments against the hints, which
  must resolve at run time, and builds only records and the classes that the hints name.
- A call that is sent again lands once. If the function has the parameter `idempotency_key`, it gets
  one from the request's id. Otherwise `once` finds the commits that the request has made, and runs
  the function over them again. So take the result from the board, and not from a new random id.
- With `waits=True` it returns `later(a Wait)` and has the parameter `timeout`, in seconds or None.
  It may wait for any length of time, and holds no thread. `give_back` is as for `taking`.
- `topics` is as for `verb`: without it, a token that is limited by topic may not make the call.
- The server keeps nothing between calls, since the next may reach another server.

`tries.patience(seconds)` shortens the retries, for a caller such as a hook that must answer soon.
`locate.is_served(location)` tells whether a location is a server's address.

| Module | Holds |
| --- | --- |
| `wire` | values as JSON, in both directions |
| `line`, `tries` | HTTP; when to try again |
| `session`, `request` | opening a board and routing its verbs; one call and its reply |
| `waits`, `pages` | calls that wait; long lists and handles |
| `forms`, `bulk`, `watch`, `sql`, `checkouts` | verbs that have a part on each side |
| `doctor` | the doctor's checks |
| `answers`, `once` | the server's side |
"""
