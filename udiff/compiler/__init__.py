"""`jit`: trace the rules, optimise the trace, and emit machine code through LLVM.

`tracer` and `lowering` record a `graph`; `optimise` rewrites it; `schedule` cuts it into loops of
scalar `expressions`; `emit` and `native` compile those; `program` joins them with the calls that
did not lower; `compiling` drives these for one call, which `observing` watches; `jitted` keeps
programs, and `snapshot` tells when one is stale.
"""
