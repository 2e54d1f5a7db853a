"""Keeps the interpreter busy with calls, dictionaries, sorting and JSON."""

import json


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


while True:
    fibonacci(16)
    table = {str(i): [i, i * 0.5] for i in range(500)}
    sorted(json.loads(json.dumps(table)), key=lambda key: -int(key))
