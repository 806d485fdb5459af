"""Render chat templates with Jinja2 as transformers sets it up.

Reads a JSON list of {"template", "variables"}; writes a JSON list of texts, with null for a failure.
"""

import functools
import json
import sys
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

compile_template = functools.cache(_compile_jinja_template)


def render(job: dict[str, Any]) -> str | None:
    try:
        return str(compile_template(job["template"]).render(**job["variables"]))
    except Exception as error:  # noqa: BLE001 - a template may fail in any way
        print(error, file=sys.stderr)
        return None


json.dump([render(job) for job in json.load(sys.stdin)], sys.stdout)
