"""The base of every model's pages. It shows one tenant's rows, and only admins may change them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from django.contrib.admin import ShowFacets, display
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.utils import unquote
from django.core.exceptions import ImproperlyConfigured, PermissionDenied, ValidationError
from django.db import models, transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.http import urlencode
from unfold.admin import ModelAdmin

from relay_site.admin.base.access import access_of, tenant_of
from relay_site.admin.base.dependencies import dependents_of
from relay_site.admin.base.forms import JsonTextField, TenantForm
from relay_site.admin.base.registry import Menu, Page, row_pages, site_pages
from relay_site.admin.base.rendering import url_of
from relay_site.admin.base.scoping import scoped_filter, visible
from relay_site.admin.base.search import showing, text_fields
from relay_site.admin.base.states import badge_of
from sessions_app.fields import JsonField, SecretField
from sessions_app.models import Change, Configuration, Tenant
from skills_app.configuration import service as configuration


class TenantAdmin(ModelAdmin):
    menu: ClassVar[Menu | None] = None
    intro: ClassVar[str] = ""  # It is shown above the list.
    tenant_path: ClassVar[str] = "tenant"
    fixed_fields: ClassVar[tuple[str, ...]] = ()  # These are read-only once the row exists.

    form = TenantForm
    actions = None
    list_per_page = 50
    show_facets = ShowFacets.NEVER
    formfield_overrides = {JsonField: {"form_class": JsonTextField}}
    change_form_template = "admin/relay/change_form.html"
    delete_confirmation_template = "admin/relay/delete_confirmation.html"
    list_before_template = "admin/relay/intro.html"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        if self.inlines or self.raw_id_fields or self.list_editable:
            raise ImproperlyConfigured("Inlines, raw ids and editable lists bypass tenant scoping.")

    # Who may do what

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access_of(request).may_read

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access_of(request).may_write

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_change_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_change_permission(request, obj) and not configuration.why_not_deletable(obj)

    # Which rows

    def get_queryset(self, request: HttpRequest) -> models.QuerySet[Any]:
        return visible(request, super().get_queryset(request))

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        if not (row := super().get_object(request, object_id, from_field)):
            raise Http404
        if (access := access_of(request)).tenant is None:
            access.tenant = self.owner_of(row)
        return row

    def tenant_id_of(self, object_id: str) -> str:
        """Which tenant the row in an address belongs to, or "" if there is no such row."""
        try:
            rows = self.model._default_manager.filter(pk=unquote(object_id).replace("\0", " "))
        except (ValidationError, ValueError):
            return ""
        return str(rows.values_list(self.tenant_path, flat=True).first() or "")

    def owner_of(self, row: Any) -> Tenant | None:
        for step in self.tenant_path.split("__"):
            row = getattr(row, step)
        return row

    def get_list_display(self, request: HttpRequest) -> Any:
        return (*super().get_list_display(request), *self.tenant_column(request))

    def get_list_filter(self, request: HttpRequest) -> Any:
        return [scoped_filter(self.model, entry) for entry in self.list_filter]

    def get_list_select_related(self, request: HttpRequest) -> Any:
        return (*(self.list_select_related or ()), *self.tenant_column(request))

    def get_search_fields(self, request: HttpRequest) -> Any:
        """Those in `search_fields`, and the text fields among the list's columns and filters."""
        shown = text_fields(self.model, [*self.get_list_display(request), *self.list_filter])
        return list(dict.fromkeys([*self.search_fields, *shown]))

    def get_search_results(self, request: HttpRequest, queryset: Any, term: str) -> Any:
        found, may_repeat = super().get_search_results(request, queryset, term)
        if term.strip():
            found |= queryset.filter(pk__in=list(showing(term, queryset, self)))
        return found, may_repeat

    def tenant_column(self, request: HttpRequest) -> list[str]:
        return [] if access_of(request).chosen else [self.tenant_path]

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Allow only the list's own filters. Any other could probe a field that no page shows."""
        entries = [each[0] if isinstance(each, tuple) else each for each in self.list_filter]
        ends = ("", "__exact", "__id__exact", "__isnull", "__gte", "__lt")
        if lookup not in {getattr(e, "parameter_name", e) + end for e in entries for end in ends}:
            raise IncorrectLookupParameters  # Returning False would log a traceback.
        return True

    @display(description="status")
    def state(self, row: Any) -> str:
        """A column for any list whose rows have a state."""
        return badge_of(row)

    # Forms

    def get_form(self, request: HttpRequest, obj: Any = None, **options: Any) -> Any:
        form = super().get_form(request, obj, **options | {"change": False})
        if issubclass(form, TenantForm):
            form.tenant = tenant_of(request)
        return form

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        """Ignore the query string, so that a stranger's link cannot fill in a collapsed field."""
        return {}

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return (*self.readonly_fields, *(self.fixed_fields if obj else ()))

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        if isinstance(db_field, SecretField) or db_field.name == "tenant":
            return None
        field = super().formfield_for_dbfield(db_field, request, **options)
        if field and db_field.is_relation:
            field.queryset = visible(request, field.queryset)
            field.widget = getattr(field.widget, "widget", field.widget)  # no pop-up links
        return field

    def render_change_form(self, request: HttpRequest, context: Any, **options: Any) -> Any:
        if row := options.get("obj"):
            context["tabs"] = self.tabs(request, row)
            if not self.has_change_permission(request, row):
                # Show a disabled form. Django's read-only view would print secrets.
                context["adminform"].readonly_fields = self.get_readonly_fields(request, row)
                for field in context["adminform"].form.fields.values():
                    field.disabled = True
        return super().render_change_form(request, context, **options)

    # Changes

    def changeform_view(
        self, request: HttpRequest, object_id: Any = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        with self._locked_for_post(request, object_id):
            return super().changeform_view(request, object_id, *args, **kwargs)

    def delete_view(
        self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        with self._locked_for_post(request, object_id):
            return super().delete_view(request, object_id, *args, **kwargs)

    @contextmanager
    def _locked_for_post(self, request: HttpRequest, object_id: str | None) -> Iterator[None]:
        """What a form reads and checks, such as that a name is free, must hold when it is saved."""
        if request.method != "POST":
            yield
            return
        with transaction.atomic():
            row = object_id and self.row_for(request, object_id)
            configuration.lock(self.owner_of(row) if row else access_of(request).tenant)
            yield

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.new_secret = configuration.save(obj, actor=access_of(request).actor)

    def response_add(self, request: HttpRequest, obj: Any, *args: Any) -> HttpResponse:
        if obj.new_secret:
            return self.show_secret(request, obj, obj.new_secret)
        return super().response_add(request, obj, *args)

    def response_change(self, request: HttpRequest, obj: Any) -> HttpResponse:
        """After a change to one's own account or role, these pages may be out of reach."""
        response = super().response_change(request, obj)
        is_own = request.user in (obj, getattr(obj, "user", None))
        return redirect("admin:index") if is_own else response

    def show_secret(self, request: HttpRequest, row: Any, secret: str) -> HttpResponse:
        """The page that shows the secret that was issued for a new row."""
        raise NotImplementedError

    def render_delete_form(self, request: HttpRequest, context: dict[str, Any]) -> HttpResponse:
        context["dependents"] = dependents_of(context["object"])
        return super().render_delete_form(request, context)

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        configuration.delete(obj, actor=access_of(request).actor)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Dependent rows are deleted too, even if the user may not delete them on their own."""
        _, counts, _, protected = super().get_deleted_objects(objs, request)
        return [str(row) for row in objs], counts, set(), protected

    def log_addition(self, *args: Any) -> None:
        """Django's log is not used. The configuration service writes the audit row."""

    log_change = log_deletions = log_addition

    def history_view(self, request: HttpRequest, object_id: str, *args: Any) -> HttpResponse:
        row = self.row_for(request, object_id)
        query = urlencode({"kind": row._meta.verbose_name, "name": row})
        return redirect(f"{url_of(Change)}?{query}")

    # Further pages

    def get_urls(self) -> list[URLPattern]:
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        view = self.admin_site.admin_view(self._serve)
        view.model_admin = self  # Django sets this on its own views, and `Access` reads it.
        return [
            path(f"<object_id>/{page.name}/", view, {"page": page}, name=f"{prefix}_{page.name}")
            for page in row_pages[self.model]
        ] + super().get_urls()

    def _serve(self, request: HttpRequest, object_id: str, page: Page) -> Any:
        row = self.row_for(request, object_id)
        if page.writes and not access_of(request).may_write:
            raise PermissionDenied
        return page.view(request, row) if page.when(row) else redirect(url_of(row))

    def row_for(self, request: HttpRequest, object_id: str) -> Any:
        if not self.has_view_permission(request):
            raise PermissionDenied
        return self.get_object(request, unquote(object_id))

    def tabs(self, request: HttpRequest, row: Any) -> list[tuple[str, str]]:
        pages = [page for page in _offered(request, row_pages[self.model]) if page.when(row)]
        tabs = [("Details", url_of(row)), *((page.title, url_of(row, page.name)) for page in pages)]
        is_audited = isinstance(row, Configuration | Tenant)
        return [*tabs, ("History", url_of(row, "history"))] if is_audited else tabs

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        buttons = [page for page in _offered(request, site_pages) if page.button_on is self.model]
        return super().changelist_view(request, {"buttons": buttons, **(extra_context or {})})


class OnePerTenantAdmin(TenantAdmin):
    """For a model of which a tenant has at most one row. Its list then has no Add button."""

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        is_taken = access_of(request).chosen and self.get_queryset(request).exists()
        return super().changelist_view(request, {"has_add_permission": False} if is_taken else None)


class ReadOnlyAdmin(TenantAdmin):
    """For records of what happened, which nobody may edit."""

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.fields or self.list_display

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.get_readonly_fields(request, obj)


def _offered(request: HttpRequest, pages: list[Page]) -> list[Page]:
    may_write = access_of(request).may_write
    return [page for page in pages if page.title and (may_write or not page.writes)]
