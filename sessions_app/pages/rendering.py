"""Drawing a page in the admin's frame, and the small pages that many others end in."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import quote
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html


def url_of(row: Model | type[Model], page: str = "") -> str:
    """The address of a row's form or a model's list, or of another of their pages."""
    name = f"admin:{row._meta.app_label}_{row._meta.model_name}"
    if isinstance(row, Model):
        return reverse(f"{name}_{page or 'change'}", args=[quote(row.pk)])
    return reverse(f"{name}_{page or 'changelist'}")


def link_to(row: Model, text: object = None) -> str:
    return format_html('<a class="r-link" href="{}">{}</a>', url_of(row), text or row)


def badge(text: object, tone: str = "") -> str:
    """A small label. The tones are good, warn, bad and info."""
    return format_html('<span class="r-badge {}">{}</span>', tone, text)


def render_page(
    request: HttpRequest, template: str, title: str, row: Any = None, **context: Any
) -> HttpResponse:
    frame = admin.site.each_context(request) | {"title": title}
    if row is not None:
        model_admin: Any = admin.site.get_model_admin(type(row))
        frame |= {"opts": row._meta, "original": row, "tabs": model_admin.tabs(request, row)}
    return TemplateResponse(request, template, frame | context)


def form_page(
    request: HttpRequest, title: str, row: Any = None, *, button: str, **context: Any
) -> HttpResponse:
    """A page that posts to itself. It may have a `form`, a `text` above it, and be `danger`ous."""
    return render_page(request, "admin/relay/form.html", title, row, button=button, **context)


def show_once(request: HttpRequest, row: Model, title: str, secret: str, text: str) -> HttpResponse:
    """Answer the POST that made a secret. It is in no cookie, session or address."""
    context = {"secret": secret, "text": text, "next": url_of(row)}
    return render_page(request, "admin/relay/secret.html", title, row, **context)
