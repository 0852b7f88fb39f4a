"""The paper's studies, repeated on any fleet. Each is a module whose `study` takes a `Question` and gives a `Study`."""
