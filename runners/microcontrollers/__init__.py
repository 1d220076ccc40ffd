"""C on bare metal under an emulator, and what it takes there in flash, RAM, stack and time."""
