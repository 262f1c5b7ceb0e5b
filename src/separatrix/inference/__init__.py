"""What a model says, in numbers: its statistics, its reasons, and the faults in its fit."""
