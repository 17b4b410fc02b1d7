"""Transcribing audio at a tenant's OpenAI-compatible endpoint, and charging for that."""

import asyncio
import math

import aiohttp
import msgspec
from yarl import URL

from runs_app.models.usage import nanos
from runs_app.store import embeddings as metered
from sessions_app.database import in_thread
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.models import Tenant
from skills_app.knowledge.metering import Bill, Payer
from skills_app.models import TranscriptionEndpoint
from skills_app.network.allowlist import allowlist_of
from skills_app.network.fetch import FetchError, Request, fetch

TIMEOUT_SECONDS = 120
MAX_SECONDS = 24 * 3600
# Each format's extension, by which endpoints recognise it, and the bytes in a second of speech.
FORMATS = {
    "audio/wav": ("wav", 32_000),
    "audio/flac": ("flac", 16_000),
    "audio/mpeg": ("mp3", 8000),
    "audio/mp4": ("m4a", 8000),
    "audio/ogg": ("ogg", 4000),
    "audio/webm": ("webm", 4000),
}
_HINTS = {401: "Check the key.", 403: "Check the key.", 404: "Check the base URL and the model."}


class _Usage(msgspec.Struct):
    seconds: float | None = None


class _Transcript(msgspec.Struct):
    text: str
    usage: _Usage | None = None


async def transcribe(tenant: Tenant, payer: Payer, media_type: str, data: bytes) -> str:
    """The length is estimated from the size, unless the endpoint reports it."""
    endpoint = await in_thread(TranscriptionEndpoint.objects.filter(tenant=tenant).first)
    if endpoint is None:
        message = "Audio is not accepted, because no transcription endpoint is set up."
        raise RelayError("unsupported_file", message)

    def bill_for(seconds: float) -> Bill:
        cost = math.ceil(nanos(endpoint.usd_per_minute) * seconds / 60)
        return Bill(tenant.pk, payer, endpoint.base_url, endpoint.model, False, cost)

    extension, bytes_per_second = FORMATS[media_type]
    seconds = len(data) / bytes_per_second
    await in_thread(metered.check_budgets, bill_for(seconds), 0)
    transcript = await _ask(tenant, endpoint, f"audio.{extension}", media_type, data)
    if transcript.usage and 0 < (reported := transcript.usage.seconds or 0) < MAX_SECONDS:
        seconds = reported
    await in_thread(metered.charge, bill_for(seconds), 0)
    if not (text := jsontext.clean_text(transcript.text).strip()):
        raise RelayError("unsupported_file", "No speech was found in the audio.")
    return text


async def _ask(
    tenant: Tenant, endpoint: TranscriptionEndpoint, name: str, media_type: str, data: bytes
) -> _Transcript:
    form = aiohttp.FormData({"model": endpoint.model, "response_format": "json"})
    form.add_field("file", data, filename=name, content_type=media_type)
    body, base = form(), URL(endpoint.base_url)
    path = base.path.rstrip("/").removesuffix("/audio/transcriptions")
    url = base.with_path(f"{path}/audio/transcriptions", keep_query=True)
    headers = {"Content-Type": body.content_type}
    headers |= {"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            request = Request("POST", url, headers, await body.as_bytes())
            reply = await fetch(allowlist_of(tenant), request)
        if reply.status == 200:
            return msgspec.json.decode(reply.body, type=_Transcript)
        # The endpoint's own message is left out, because providers quote part of the key.
        problem = f"It answered {reply.status}. {_HINTS.get(reply.status, '')}"
    except TimeoutError:
        problem = f"It gave no answer in {TIMEOUT_SECONDS} seconds."
    except FetchError as error:
        problem = str(error)
    except ValueError:
        problem = "Its answer held no transcript."
    raise RelayError("provider_failure", f"The transcription endpoint failed. {problem}".strip())
