"""The jobs behind the commands: the only code that joins tasks, algorithms and risk measures."""
