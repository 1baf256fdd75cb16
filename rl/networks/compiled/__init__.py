"""The built-in networks on a CPU: several seeds at once, over flat rows of parameters, in compiled code."""
