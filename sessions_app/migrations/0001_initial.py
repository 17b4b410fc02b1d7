import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import sessions_app.fields
import sessions_app.models.keys
import sessions_app.models.people
import sessions_app.origins
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='App',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('name', models.SlugField(db_index=False, max_length=64)),
                ('allowed_origins', sessions_app.fields.JsonField(default=list, validators=[sessions_app.origins.validate_origins])),
            ],
        ),
        migrations.CreateModel(
            name='Attempts',
            fields=[
                ('digest', models.CharField(help_text='Of who tried what.', max_length=64, primary_key=True, serialize=False)),
                ('count', models.PositiveIntegerField(default=0)),
                ('expires_at', models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name='Installation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('proof', sessions_app.fields.SecretField(default='relay')),
            ],
        ),
        migrations.CreateModel(
            name='Tenant',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('slug', models.SlugField(unique=True)),
                ('name', models.CharField(blank=True, max_length=200)),
                ('is_demo', models.BooleanField(default=False, editable=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('revision', models.PositiveBigIntegerField(default=0, editable=False)),
                ('budget_usd', models.DecimalField(blank=True, decimal_places=6, help_text='On all models together. Empty: no limit.', max_digits=15, null=True, validators=[django.core.validators.MinValueValidator(0)], verbose_name='monthly budget (USD)')),
                ('retention_days', models.PositiveSmallIntegerField(blank=True, help_text='Older content is erased for good. Empty: keep it all.', null=True, validators=[django.core.validators.MinValueValidator(1)], verbose_name='keep conversations for (days)')),
                ('operator_budget_usd', models.DecimalField(blank=True, decimal_places=6, help_text="On the operator's models. Empty: the server's default.", max_digits=15, null=True, validators=[django.core.validators.MinValueValidator(0)], verbose_name="operator's monthly cap (USD)")),
                ('rate_limit_per_minute', models.PositiveIntegerField(blank=True, help_text="New runs per app. Empty: the server's default.", null=True, validators=[django.core.validators.MinValueValidator(1)])),
                ('max_active_runs', models.PositiveIntegerField(blank=True, help_text="Runs at once; more wait their turn. Empty: the server's default.", null=True, validators=[django.core.validators.MinValueValidator(1)])),
                ('private_hosts', models.TextField(blank=True, help_text='Private hosts or networks that its URLs may reach, with commas.')),
            ],
            options={
                'ordering': ('slug',),
            },
        ),
        migrations.CreateModel(
            name='Session',
            fields=[
                ('id', models.CharField(editable=False, max_length=40, primary_key=True, serialize=False)),
                ('name', models.TextField(null=True)),
                ('user_id', models.CharField(blank=True, max_length=256)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('trims', models.PositiveIntegerField(default=0, help_text='Times that retention cut it.')),
                ('app', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.RESTRICT, related_name='sessions', to='sessions_app.app')),
                ('tenant', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='sessions', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='Message',
            fields=[
                ('pk', models.CompositePrimaryKey('session_id', 'position', blank=True, editable=False, primary_key=True, serialize=False)),
                ('position', models.PositiveIntegerField()),
                ('kind', models.CharField(choices=[('prompt', 'Prompt'), ('answer', 'Answer'), ('interrupted', 'Interrupted'), ('results', 'Results'), ('note', 'Note'), ('withdrawn', 'Withdrawn'), ('summary', 'Summary')], max_length=12)),
                ('run_id', models.CharField(max_length=40)),
                ('content', sessions_app.fields.JsonField(help_text='Content blocks, as the model sent them or is sent them.')),
                ('context', models.TextField(blank=True, help_text='What the context sources added to a prompt.')),
                ('size', models.PositiveIntegerField(help_text='Bytes of content and context.')),
                ('signed_for', models.CharField(blank=True, max_length=32)),
                ('window_start', models.PositiveIntegerField()),
                ('owed', sessions_app.fields.JsonField(null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('session', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='messages', to='sessions_app.session')),
            ],
        ),
        migrations.CreateModel(
            name='Profile',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('user_id', models.CharField(max_length=256)),
                ('data', sessions_app.fields.JsonField()),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('tenant', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='profiles', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='Member',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('role', models.CharField(choices=[('admin', 'Admin'), ('reviewer', 'Reviewer'), ('auditor', 'Auditor')], max_length=10)),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='memberships', to=settings.AUTH_USER_MODEL)),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='Invitation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('name', models.CharField(help_text='A name or an address, as a reminder.', max_length=200, verbose_name='for')),
                ('role', models.CharField(choices=[('admin', 'Admin'), ('reviewer', 'Reviewer'), ('auditor', 'Auditor')], default='reviewer', max_length=10)),
                ('digest', models.CharField(editable=False, max_length=64, unique=True)),
                ('expires_at', models.DateTimeField(default=sessions_app.models.people._in_a_week, editable=False)),
                ('invited_by', models.ForeignKey(editable=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Change',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('actor', models.CharField(max_length=300)),
                ('action', models.CharField(choices=[('created', 'Created'), ('updated', 'Updated'), ('deleted', 'Deleted')], max_length=10)),
                ('kind', models.CharField(max_length=64)),
                ('name', models.CharField(max_length=300)),
                ('fields', sessions_app.fields.JsonField(default=dict, help_text='The old and new value of each field that changed.')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('tenant', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='changes', to='sessions_app.tenant')),
            ],
        ),
        migrations.AddField(
            model_name='app',
            name='tenant',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant'),
        ),
        migrations.CreateModel(
            name='ApiKey',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('name', models.CharField(max_length=100)),
                ('scopes', sessions_app.fields.JsonField(default=sessions_app.models.keys.chat_only, validators=[sessions_app.models.keys.validate_scopes])),
                ('budget_usd', models.DecimalField(blank=True, decimal_places=6, help_text="Empty: only the tenant's limits apply.", max_digits=15, null=True, validators=[django.core.validators.MinValueValidator(0)], verbose_name='monthly budget (USD)')),
                ('digest', models.CharField(editable=False, max_length=64, unique=True)),
                ('hint', models.CharField(editable=False, help_text="The key's last characters.", max_length=4)),
                ('revoked_at', models.DateTimeField(editable=False, null=True)),
                ('app', models.ForeignKey(on_delete=django.db.models.deletion.RESTRICT, related_name='keys', to='sessions_app.app')),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
            options={
                'verbose_name': 'API key',
            },
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(fields=['tenant', 'id'], name='sessions_of_tenant'),
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(fields=['app', 'id'], name='sessions_of_app'),
        ),
        migrations.AddConstraint(
            model_name='session',
            constraint=models.UniqueConstraint(fields=('app', 'name'), name='one_session_per_name'),
        ),
        migrations.AddConstraint(
            model_name='profile',
            constraint=models.UniqueConstraint(fields=('tenant', 'user_id'), name='one_profile'),
        ),
        migrations.AddConstraint(
            model_name='member',
            constraint=models.UniqueConstraint(fields=('tenant', 'user'), name='one_membership'),
        ),
        migrations.AddConstraint(
            model_name='app',
            constraint=models.UniqueConstraint(fields=('tenant', 'name'), name='one_app_per_name'),
        ),
    ]
