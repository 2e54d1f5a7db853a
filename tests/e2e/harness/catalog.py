"""Catalog files for the machine that the tests run on."""

import json


def save_catalog(file, **keys):
    """Write a model that matches any CPU, and return the flag that loads it."""
    model = {
        "format_version": 1,
        "name": file.stem,
        "extends": "generic",
        "match": [{"models": "0-65535"}],
    }
    file.write_text(json.dumps(model | keys))
    return f"--catalog={file}"
