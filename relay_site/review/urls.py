"""The routes under /review/."""

from django.urls import path

from relay_site.review import views

urlpatterns = [
    path("", views.inbox, name="inbox"),
    path("history/", views.past, name="history"),
    path("changes/", views.changes, name="changes"),
    path("<slug:id>/", views.call, name="call"),
    path("<slug:id>/edit/", views.call, {"action": "edit"}, name="edit"),
    path("<slug:id>/reject/", views.call, {"action": "reject"}, name="reject"),
    path("<slug:id>/file/", views.file, name="file"),
    path("<slug:id>/next/", views.following, name="next"),
]
