import django.core.validators
import django.db.models.deletion
import django.db.models.functions.comparison
import sessions_app.fields
import skills_app.models.providers
import skills_app.models.secrets
import skills_app.models.tools
import skills_app.models.validators
import skills_app.network.validators
import skills_app.tools.rules
import skills_app.tools.schemas
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('sessions_app', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Connector',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('requires_approval', models.BooleanField(blank=True, help_text='Yes: always. Otherwise the rule decides; with neither, writes need it.', null=True)),
                ('approval_rule', models.CharField(blank=True, help_text='Approval is needed when this is true, such as: input.amount_usd > 100', max_length=1000, validators=[skills_app.tools.rules.validate_rule])),
                ('approval_ttl_s', models.PositiveIntegerField(default=86400, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(7776000)], verbose_name='approval expires after (s)')),
                ('reviewers', sessions_app.fields.JsonField(blank=True, default=list)),
                ('idempotent', models.BooleanField(default=False, help_text='A call may be sent again after a crash, with the same key.')),
                ('timeout_s', models.FloatField(default=30, validators=[django.core.validators.MinValueValidator(0.01), django.core.validators.MaxValueValidator(600)], verbose_name='timeout (s)')),
                ('slug', models.SlugField(db_index=False, max_length=48, verbose_name='id')),
                ('name', models.CharField(blank=True, max_length=200)),
                ('type', models.CharField(max_length=20)),
                ('config', sessions_app.fields.SecretField(default=dict)),
                ('uploaded', models.CharField(blank=True, editable=False, max_length=200)),
                ('discovered_at', models.DateTimeField(editable=False, null=True)),
                ('last_discovery', models.TextField(blank=True, editable=False)),
                ('checked_at', models.DateTimeField(editable=False, null=True)),
                ('check_passed', models.BooleanField(editable=False, null=True)),
                ('check_message', models.TextField(blank=True, editable=False)),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='DiscoveredTool',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('requires_approval', models.BooleanField(blank=True, help_text='Yes: always. Otherwise the rule decides; with neither, writes need it.', null=True)),
                ('approval_rule', models.CharField(blank=True, help_text='Approval is needed when this is true, such as: input.amount_usd > 100', max_length=1000, validators=[skills_app.tools.rules.validate_rule])),
                ('approval_ttl_s', models.PositiveIntegerField(default=86400, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(7776000)], verbose_name='approval expires after (s)')),
                ('reviewers', sessions_app.fields.JsonField(blank=True, default=list)),
                ('idempotent', models.BooleanField(default=False, help_text='A call may be sent again after a crash, with the same key.')),
                ('timeout_s', models.FloatField(default=30, validators=[django.core.validators.MinValueValidator(0.01), django.core.validators.MaxValueValidator(600)], verbose_name='timeout (s)')),
                ('key', models.CharField(max_length=500)),
                ('route', models.CharField(blank=True, max_length=500)),
                ('name', models.CharField(max_length=128)),
                ('description', models.TextField(blank=True)),
                ('definition', sessions_app.fields.JsonField(default=dict)),
                ('digest', models.CharField(max_length=64)),
                ('problem', models.TextField(blank=True)),
                ('is_default', models.BooleanField(default=False)),
                ('own_settings', models.BooleanField(default=False, help_text="If not, the connector's apply.")),
                ('needs_review', models.BooleanField(default=False)),
                ('connector', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='discovered', to='skills_app.connector')),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='ModelPolicy',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('fast', models.CharField(blank=True, max_length=200, verbose_name='fast tier')),
                ('balanced', models.CharField(blank=True, max_length=200, verbose_name='balanced tier')),
                ('premium', models.CharField(blank=True, max_length=200, verbose_name='premium tier')),
                ('allowed_models', sessions_app.fields.JsonField(blank=True, help_text='What modelKey may name.', null=True, validators=[skills_app.models.validators.validate_texts])),
                ('fallback', models.CharField(blank=True, help_text='Takes over a turn whose model is down.', max_length=200)),
                ('tenant', models.ForeignKey(blank=True, help_text="Empty: the operator's, for all tenants.", null=True, on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
            options={
                'verbose_name_plural': 'model policies',
            },
        ),
        migrations.CreateModel(
            name='ModelProvider',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('name', models.CharField(max_length=40, validators=[django.core.validators.RegexValidator('\\A[\\w-]+\\Z', 'Use letters, digits, hyphens and underscores.')])),
                ('type', models.CharField(max_length=20)),
                ('base_url', models.CharField(blank=True, help_text="Such as https://openrouter.ai/api/v1. Empty: the API of the type's own maker.", max_length=2000, validators=[skills_app.models.providers.validate_base_url], verbose_name='base URL')),
                ('api_key', sessions_app.fields.SecretField(blank=True, default=str, validators=[skills_app.models.providers.validate_key], verbose_name='API key')),
                ('headers', sessions_app.fields.SecretField(blank=True, default=dict, validators=[skills_app.network.validators.validate_headers])),
                ('entries', sessions_app.fields.JsonField(blank=True, default=list, validators=[skills_app.models.providers.validate_entries], verbose_name='models')),
                ('tenant', models.ForeignKey(blank=True, help_text="Empty: the operator's, for all tenants.", null=True, on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
            options={
                'verbose_name': 'provider',
            },
            bases=(skills_app.models.secrets.SendsSecrets, models.Model),
        ),
        migrations.CreateModel(
            name='OperatorProvider',
            fields=[
            ],
            options={
                'verbose_name': 'shared provider',
                'proxy': True,
                'indexes': [],
                'constraints': [],
            },
            bases=('skills_app.modelprovider',),
        ),
        migrations.CreateModel(
            name='Skill',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('allowed_apps', sessions_app.fields.JsonField(blank=True, help_text='App names. Null: every app.', null=True, validators=[skills_app.models.validators.validate_texts])),
                ('name', models.CharField(max_length=128, validators=[django.core.validators.RegexValidator('\\A[a-zA-Z0-9_][a-zA-Z0-9_.-]*\\Z', 'Use letters, digits, dots, hyphens and underscores.')])),
                ('description', models.TextField(blank=True)),
                ('system_prompt', models.TextField(blank=True)),
                ('tool_names', sessions_app.fields.JsonField(blank=True, default=list, validators=[skills_app.models.validators.validate_texts])),
                ('connector_ids', sessions_app.fields.JsonField(blank=True, default=list, validators=[skills_app.models.validators.validate_texts])),
                ('preferred_tier', models.CharField(choices=[('fast', 'Fast'), ('balanced', 'Balanced'), ('premium', 'Premium')], default='balanced', max_length=10)),
                ('examples', sessions_app.fields.JsonField(blank=True, default=list, validators=[skills_app.models.validators.validate_examples])),
                ('guardrails', sessions_app.fields.JsonField(blank=True, default=list, validators=[skills_app.models.validators.validate_texts])),
                ('max_steps', models.PositiveSmallIntegerField(default=8, help_text='Rounds of tool calls in one turn.', validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(100)])),
                ('collections', sessions_app.fields.JsonField(blank=True, default=list, validators=[skills_app.models.validators.validate_texts])),
                ('is_default', models.BooleanField(default=False, help_text='Used when a message names no skill.')),
                ('version', models.PositiveIntegerField(default=0, editable=False)),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='SkillVersion',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.PositiveIntegerField()),
                ('content', sessions_app.fields.JsonField()),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('skill', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='versions', to='skills_app.skill')),
            ],
        ),
        migrations.CreateModel(
            name='Tool',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('requires_approval', models.BooleanField(blank=True, help_text='Yes: always. Otherwise the rule decides; with neither, writes need it.', null=True)),
                ('approval_rule', models.CharField(blank=True, help_text='Approval is needed when this is true, such as: input.amount_usd > 100', max_length=1000, validators=[skills_app.tools.rules.validate_rule])),
                ('approval_ttl_s', models.PositiveIntegerField(default=86400, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(7776000)], verbose_name='approval expires after (s)')),
                ('reviewers', sessions_app.fields.JsonField(blank=True, default=list)),
                ('idempotent', models.BooleanField(default=False, help_text='A call may be sent again after a crash, with the same key.')),
                ('timeout_s', models.FloatField(default=30, validators=[django.core.validators.MinValueValidator(0.01), django.core.validators.MaxValueValidator(600)], verbose_name='timeout (s)')),
                ('name', models.CharField(max_length=128, validators=[django.core.validators.RegexValidator('\\A[a-zA-Z0-9_][a-zA-Z0-9_.-]*\\Z', 'Use letters, digits, dots, hyphens and underscores.')])),
                ('description', models.TextField(blank=True, help_text='The model reads this to decide on a call.')),
                ('input_schema', sessions_app.fields.JsonField(default=skills_app.models.tools.no_parameters, validators=[skills_app.tools.schemas.validate_schema])),
                ('method', models.CharField(choices=[('GET', 'GET'), ('POST', 'POST'), ('PUT', 'PUT'), ('PATCH', 'PATCH'), ('DELETE', 'DELETE')], default='GET', max_length=6)),
                ('url', models.CharField(help_text='{name} is filled from the input.', max_length=2000, validators=[skills_app.network.validators.validate_url], verbose_name='URL')),
                ('headers', sessions_app.fields.SecretField(blank=True, default=dict, validators=[skills_app.network.validators.validate_headers])),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
            bases=(skills_app.models.secrets.SendsSecrets, models.Model),
        ),
        migrations.CreateModel(
            name='Agent',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('allowed_apps', sessions_app.fields.JsonField(blank=True, help_text='App names. Null: every app.', null=True, validators=[skills_app.models.validators.validate_texts])),
                ('agent_id', models.CharField(help_text='What apps call it.', max_length=128, validators=[django.core.validators.RegexValidator('\\A[a-zA-Z0-9_][a-zA-Z0-9_.-]*\\Z', 'Use letters, digits, dots, hyphens and underscores.')], verbose_name='agent ID')),
                ('name', models.CharField(blank=True, max_length=200)),
                ('description', models.TextField(blank=True)),
                ('kind', models.CharField(choices=[('hosted', 'Hosted'), ('connected', 'Connected')], help_text='Hosted: Relay runs its skills. Connected: your program dials in with a token.', max_length=10)),
                ('skills', sessions_app.fields.JsonField(blank=True, default=list, help_text='For a hosted agent. The first picks the model.', validators=[skills_app.models.validators.validate_texts])),
                ('digest', models.CharField(blank=True, db_index=True, editable=False, max_length=64)),
                ('hint', models.CharField(blank=True, editable=False, max_length=4)),
                ('old_digest', models.CharField(blank=True, db_index=True, editable=False, max_length=64)),
                ('old_token_expires_at', models.DateTimeField(db_index=True, editable=False, null=True)),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('tenant', 'agent_id'), name='one_agent_per_id')],
            },
        ),
        migrations.AddConstraint(
            model_name='connector',
            constraint=models.UniqueConstraint(fields=('tenant', 'slug'), name='one_connector_per_id'),
        ),
        migrations.AddConstraint(
            model_name='discoveredtool',
            constraint=models.UniqueConstraint(fields=('connector', 'key'), name='one_discovery_per_key'),
        ),
        migrations.AddConstraint(
            model_name='modelpolicy',
            constraint=models.UniqueConstraint(django.db.models.functions.comparison.Coalesce('tenant', 0, output_field=models.BigIntegerField()), name='one_model_policy', violation_error_message='There is already a model policy here. Change that one.'),
        ),
        migrations.AddConstraint(
            model_name='modelprovider',
            constraint=models.UniqueConstraint(fields=('tenant', 'name'), name='one_provider_per_name'),
        ),
        migrations.AddConstraint(
            model_name='modelprovider',
            constraint=models.UniqueConstraint(condition=models.Q(('tenant', None)), fields=('name',), name='one_operators_provider_per_name', violation_error_message='The operator already has a provider of this name.'),
        ),
        migrations.AddConstraint(
            model_name='skill',
            constraint=models.UniqueConstraint(fields=('tenant', 'name'), name='one_skill_per_name'),
        ),
        migrations.AddConstraint(
            model_name='skillversion',
            constraint=models.UniqueConstraint(fields=('skill', 'number'), name='one_version'),
        ),
        migrations.AddConstraint(
            model_name='tool',
            constraint=models.UniqueConstraint(fields=('tenant', 'name'), name='one_tool_per_name'),
        ),
    ]
