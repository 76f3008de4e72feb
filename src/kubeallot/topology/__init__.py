"""The machine, and the CPU, memory, device-plugin and topology managers."""
