"""A person at Relay's pages, without a browser: fast, on the real server, with real cookies."""

import functools
import secrets

import httpx
from bs4 import BeautifulSoup

from .waiting import DEADLINE


class Page:
    """A response. `text in page` searches what a reader sees."""

    def __init__(self, response):
        self.response, self.status, self.path = response, response.status_code, response.url.path
        self.html = response.text

    def __contains__(self, text):
        return text in " ".join(self.soup.get_text(" ").split())

    def __repr__(self):
        return f"Page({self.status} {self.path} errors={self.errors})"

    @functools.cached_property
    def soup(self):
        return BeautifulSoup(self.html, "html.parser")

    def texts(self, selector):
        return [" ".join(each.get_text(" ").split()) for each in self.soup.select(selector)]

    @property
    def secret(self):
        return self.texts("#secret")[0]

    @property
    def errors(self):
        """The complaint beside each field, by the field's name."""
        return {
            each["id"].removeprefix("id_").removesuffix("_error"): each.get_text(" ", strip=True)
            for each in self.soup.select("ul.errorlist[id]")
        }

    def form_values(self, form=None):
        """What a browser would post if this form, or the page's main one, were left as it is."""
        values = {}
        for control in (form or self.soup.select("#content form, #login-form")[0]).select("[name]"):
            if (value := value_of(control)) is not None and not control.find_parent("template"):
                values.setdefault(control["name"], []).append(value)
        return values


def value_of(control):
    if control.name == "textarea":
        return control.get_text().removeprefix("\n")
    if control.name == "select":
        return (control.select_one("[selected]") or control.option or {}).get("value")
    if control.get("type") in ("checkbox", "radio"):
        return control.get("value", "on") if control.has_attr("checked") else None
    return control.get("value", "") if control.name == "input" else None


def session_of(user):
    """Signs the user in without the cost of hashing a password, and returns the cookie's value."""
    from django.test import Client

    client = Client()
    client.force_login(user)
    return client.session.session_key


class Visitor:
    def __init__(self, url, user=None, session=None):
        """Signed in as the user, if there is one, or with a session from `session_of`."""
        self.user, self.token = user, secrets.token_hex(16)
        self.http = httpx.Client(base_url=url, timeout=DEADLINE, trust_env=False, verify=False)
        self.http.cookies.set("csrftoken", self.token, domain="127.0.0.1")
        if user or session:
            self.http.cookies.set("sessionid", session or session_of(user), domain="127.0.0.1")

    @classmethod
    def member(cls, tenant, role="admin", **fields):
        from django.contrib.auth.models import User

        user = User.objects.create_user(f"{role}-{secrets.token_hex(4)}", **fields)
        tenant.row.members.create(user=user, role=role)
        return cls(tenant.url, user)

    @classmethod
    def operator(cls, url):
        from django.contrib.auth.models import User

        return cls(url, User.objects.create_superuser(f"operator-{secrets.token_hex(4)}"))

    def get(self, path, follow=True, **query):
        return Page(self.http.get(path, params=query or None, follow_redirects=follow))

    def post(self, path, /, follow=True, files=None, **fields):
        """Posts just these fields, and the CSRF token."""
        data = {**fields, "csrfmiddlewaretoken": self.http.cookies["csrftoken"]}
        return Page(self.http.post(path, data=data, files=files, follow_redirects=follow))

    def submit(self, path, /, **changes):
        """Opens the page, changes these fields of its form, and posts it. [] unticks a box."""
        page = self.get(path)
        assert page.status == 200, page
        return self.post(page.response.url, **page.form_values() | changes)
