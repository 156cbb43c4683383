"""The command, printing and workers. No verdict rests on them, but for workers that the user asks for."""
