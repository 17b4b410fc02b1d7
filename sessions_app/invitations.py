"""Finding an invitation by its link, and accepting it."""

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from sessions_app import changes
from sessions_app.models import Invitation, Member
from sessions_app.models.keys import digest_of
from sessions_app.roles import CONFIGURES, Seat, actor_of


def open_invitation(token: str) -> Invitation | None:
    """An invitation lapses with its sender's role, or a removed admin could let themselves in."""
    found = Invitation.objects.filter(
        digest=digest_of(token), expires_at__gt=timezone.now()
    ).first()
    return (
        found if found and Seat(found.tenant, found.invited_by_id, CONFIGURES).is_valid() else None
    )


@transaction.atomic
def accept(invitation: Invitation, user: User) -> bool:
    """Make the user, who may be new, a member. False if the link was used meanwhile."""
    invitation.tenant.lock()
    if not Invitation.objects.filter(pk=invitation.pk).exists():
        return False
    if user.pk is None:
        user.save()
    changes.delete(invitation, actor=actor_of(user))
    member = Member(tenant=invitation.tenant, user=user, role=invitation.role)
    changes.save(member, actor=actor_of(user))
    return True
