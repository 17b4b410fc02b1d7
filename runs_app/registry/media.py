"""Which models read images and PDFs, where their entries do not say.

Some servers drop an image that their model cannot see, so an unknown model is taken to read none.
"""

import re

_CLAUDE = r"claude-(?!2|v1|instant|3-5-haiku)"
_OPENAI = r"(gpt-(4o|4\.1|[5-9])|o[34])(?!.*(audio|realtime|search|transcribe|tts|spark))"
_SEES = re.compile(rf"(.*[/.])?({_CLAUDE}|gemini-|(?!o3-mini){_OPENAI})")


def reads_images(name: str) -> bool:
    """A gateway may put the maker before the name, as in `anthropic/claude-haiku-5-5`."""
    return bool(_SEES.match(name))


def reads_pdfs(name: str, api: str, vendor: str) -> bool:
    """Only the makers' own APIs are known to take PDFs."""
    if api == "anthropic":
        return bool(re.match(_CLAUDE, name))
    return reads_images(name) and (api == "openai_responses" or vendor == "openai")
