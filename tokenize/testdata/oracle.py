"""Print Hugging Face's token ids for a text as JSON. Usage: oracle.py TOKENIZER_JSON TEXT_FILE"""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer


def main(tokenizer: str, text: str) -> None:
    content = Path(text).read_bytes().decode()
    encoding = Tokenizer.from_file(tokenizer).encode(content, add_special_tokens=False)
    json.dump(encoding.ids, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
