"""The command line: parse arguments, call one function of `scanner.api`, print."""
