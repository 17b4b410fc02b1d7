"""A skill's tab with the snippet that puts its chat in any page."""

from django.http import HttpRequest, HttpResponse

from relay_site.admin.base.registry import row_page
from relay_site.admin.base.rendering import origin_of, render_page, url_of
from sessions_app.models import App
from skills_app.models import Skill


@row_page(Skill, "embed", "Embed")
def embed(request: HttpRequest, skill: Skill) -> HttpResponse:
    context = {"origin": origin_of(request), "apps_url": url_of(App)}
    return render_page(request, "admin/build/embed.html", "Embed", skill, **context)
