"""The parts of `benches/race`. Each suite has `add_options(parser)` and `run(args, work)`."""
