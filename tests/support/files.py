"""Makes files to attach, uploads them, and reads the files that reached the model."""

import base64
import io
import wave

from PIL import Image

from .client import ok
from .model_server.media import files_in


def image(size=(40, 30), format="PNG", mode="RGB", colour="red", **options):
    Image.new(mode, size, colour).save(data := io.BytesIO(), format, **options)
    return data.getvalue()


def pdf(text="Total: 42 EUR", pages=1):
    """Each page shows the text. PDF readers rebuild the table of objects that it lacks."""
    stream = f"BT /F1 12 Tf 20 100 Td ({text}) Tj ET"
    kids = " ".join(f"{4 + at} 0 R" for at in range(pages))
    font = "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    page = f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 3 0 R/Resources{font}>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {pages}>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        *[page] * pages,
    ]
    body = "".join(f"{at} 0 obj\n{each}\nendobj\n" for at, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def audio():
    with wave.open(data := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(bytes(16_000))
    return data.getvalue()


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def post_file(client, data, name="photo.png", **form):
    return client.http.post("/v1/files", files={"file": (name, data)}, data=form)


def upload(client, data, name="photo.png", **form):
    """Returns the file's id."""
    return ok(post_file(client, data, name, **form), 201)["id"]


def files_sent(tenant):
    """The bytes of each image and PDF in the tenant's last request to a model."""
    [request] = tenant.stand_in.requests(tenant.marker, last=1)
    return [base64.b64decode(data) for _, _, data in files_in(request["body"])]
