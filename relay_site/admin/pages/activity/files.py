"""Serves a run's files to those who may read the run."""

from django.http import HttpRequest, HttpResponse

from relay_site.admin.base.registry import row_page
from relay_site.http.downloads import download_for_page
from runs_app.files.service import files_of_runs
from runs_app.models import Run


@row_page(Run, "file")
def file(request: HttpRequest, run: Run) -> HttpResponse:
    hidden = run.calls.hidden_from(request.user.pk).file_ids()
    files = files_of_runs(Run.objects.filter(pk=run.pk)).exclude(pk__in=hidden)
    return download_for_page(request, files)
