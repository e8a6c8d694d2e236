"""Python calls as tasks: the Executor, and the interpreter that makes its calls on a node."""
