import django.db.models.deletion
import sessions_app.fields
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('sessions_app', '0001_initial'),
        ('skills_app', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Allowance',
            fields=[
                ('app', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='sessions_app.app')),
                ('full_at', models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name='Lease',
            fields=[
                ('process', models.CharField(max_length=40, primary_key=True, serialize=False)),
                ('expires_at', models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('tokens_in', models.BigIntegerField(default=0)),
                ('tokens_out', models.BigIntegerField(default=0)),
                ('cache_read_tokens', models.BigIntegerField(default=0)),
                ('cache_write_tokens', models.BigIntegerField(default=0)),
                ('cost', models.BigIntegerField(default=0)),
                ('id', models.CharField(editable=False, max_length=40, primary_key=True, serialize=False)),
                ('user_id', models.CharField(blank=True, max_length=256)),
                ('kind', models.CharField(help_text="Which of the engine's drivers works it.", max_length=12)),
                ('skill', models.CharField(blank=True, help_text='The first of its skills.', max_length=128)),
                ('agent', models.CharField(blank=True, max_length=128)),
                ('model', models.CharField(blank=True, max_length=200)),
                ('prompt', models.TextField(blank=True)),
                ('payload', sessions_app.fields.JsonField(null=True)),
                ('idempotency_key', models.CharField(max_length=255, null=True)),
                ('request_digest', models.CharField(blank=True, max_length=64)),
                ('created_at', models.DateTimeField()),
                ('status', models.CharField(choices=[('queued', 'Queued'), ('running', 'Running'), ('awaiting_approval', 'Awaiting Approval'), ('done', 'Done'), ('failed', 'Failed'), ('cancelled', 'Cancelled')], max_length=20)),
                ('text', models.TextField(blank=True)),
                ('fallback', models.CharField(blank=True, help_text='The model that took over.', max_length=200)),
                ('finish_reason', models.CharField(blank=True, max_length=20)),
                ('error', sessions_app.fields.JsonField(null=True)),
                ('started_at', models.DateTimeField(null=True)),
                ('finished_at', models.DateTimeField(null=True)),
                ('process', models.CharField(blank=True, max_length=40)),
                ('stamp', models.BigIntegerField(default=0)),
                ('seq', models.PositiveIntegerField(default=0, help_text='The number of its last event.')),
                ('rounds', models.PositiveSmallIntegerField(default=0)),
                ('crashes', models.PositiveSmallIntegerField(default=0, help_text='Since its last finished step.')),
                ('reserved', models.BigIntegerField(null=True)),
                ('open_call', sessions_app.fields.JsonField(null=True)),
                ('cancel_requested', models.BooleanField(default=False)),
                ('nudged', models.BooleanField(default=False)),
                ('app', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.RESTRICT, related_name='runs', to='sessions_app.app')),
                ('key', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.RESTRICT, related_name='+', to='sessions_app.apikey')),
                ('session', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='runs', to='sessions_app.session')),
                ('tenant', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='runs', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='Presence',
            fields=[
                ('id', models.CharField(max_length=40, primary_key=True, serialize=False)),
                ('process', models.CharField(max_length=40)),
                ('agent', models.ForeignKey(db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='skills_app.agent')),
            ],
        ),
        migrations.CreateModel(
            name='ToolCall',
            fields=[
                ('id', models.CharField(max_length=40, primary_key=True, serialize=False)),
                ('block_id', models.TextField(help_text="The model's own id for the call.")),
                ('name', models.TextField()),
                ('input', sessions_app.fields.JsonField(help_text='As the model asked or, once approved, as approved.')),
                ('target', models.CharField(blank=True, help_text='A digest of where it goes.', max_length=64)),
                ('state', models.CharField(choices=[('requested', 'Requested'), ('waiting', 'Waiting'), ('approved', 'Approved'), ('started', 'Started'), ('finished', 'Finished'), ('unknown', 'Unknown')], default='requested', max_length=10)),
                ('note', models.TextField(blank=True, help_text='What the model is told beside the output.')),
                ('output', sessions_app.fields.JsonField(null=True)),
                ('is_error', models.BooleanField(default=False)),
                ('session', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.session')),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='calls', to='runs_app.run')),
            ],
            options={
                'ordering': ('id',),
            },
        ),
        migrations.CreateModel(
            name='Event',
            fields=[
                ('pk', models.CompositePrimaryKey('run_id', 'seq', blank=True, editable=False, primary_key=True, serialize=False)),
                ('seq', models.PositiveIntegerField()),
                ('type', models.CharField(max_length=32)),
                ('data', sessions_app.fields.JsonField()),
                ('at', models.DateTimeField()),
                ('run', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='events', to='runs_app.run')),
            ],
        ),
        migrations.CreateModel(
            name='Spend',
            fields=[
                ('pk', models.CompositePrimaryKey('tenant_id', 'account', blank=True, editable=False, primary_key=True, serialize=False)),
                ('account', models.CharField(max_length=40)),
                ('spent', models.BigIntegerField(default=0)),
                ('reserved', models.BigIntegerField(default=0)),
                ('tenant', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='StoredPlan',
            fields=[
                ('id', models.CharField(max_length=32, primary_key=True, serialize=False)),
                ('content', sessions_app.fields.JsonField()),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.tenant')),
            ],
        ),
        migrations.AddField(
            model_name='run',
            name='plan',
            field=models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.RESTRICT, related_name='+', to='runs_app.storedplan'),
        ),
        migrations.CreateModel(
            name='Usage',
            fields=[
                ('tokens_in', models.BigIntegerField(default=0)),
                ('tokens_out', models.BigIntegerField(default=0)),
                ('cache_read_tokens', models.BigIntegerField(default=0)),
                ('cache_write_tokens', models.BigIntegerField(default=0)),
                ('cost', models.BigIntegerField(default=0)),
                ('pk', models.CompositePrimaryKey('tenant_id', 'day', 'model', 'skill', 'app_id', blank=True, editable=False, primary_key=True, serialize=False)),
                ('day', models.DateField()),
                ('model', models.CharField(max_length=200)),
                ('skill', models.CharField(max_length=128)),
                ('app', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.RESTRICT, related_name='+', to='sessions_app.app')),
                ('tenant', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='usage', to='sessions_app.tenant')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Approval',
            fields=[
                ('call', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='approval', serialize=False, to='runs_app.toolcall')),
                ('name', models.TextField(verbose_name='tool')),
                ('input', sessions_app.fields.JsonField(help_text='As the model asked.')),
                ('reason', models.TextField(help_text='Why the call needs approval.')),
                ('reviewers', models.TextField(blank=True, help_text='User ids between commas. Empty: any reviewer.')),
                ('created_at', models.DateTimeField()),
                ('expires_at', models.DateTimeField()),
                ('status', models.CharField(choices=[('pending', 'Pending'), ('approved', 'Approved'), ('rejected', 'Rejected'), ('expired', 'Expired'), ('cancelled', 'Cancelled')], default='pending', max_length=10)),
                ('approved_input', sessions_app.fields.JsonField(null=True)),
                ('comment', models.TextField(blank=True)),
                ('decided_by', models.CharField(blank=True, max_length=300)),
                ('decided_at', models.DateTimeField(null=True)),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='approvals', to='runs_app.run')),
                ('tenant', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='approvals', to='sessions_app.tenant')),
            ],
            options={
                'ordering': ('call_id',),
            },
        ),
        migrations.AddIndex(
            model_name='toolcall',
            index=models.Index(fields=['run'], name='calls_of_run'),
        ),
        migrations.AddIndex(
            model_name='toolcall',
            index=models.Index(condition=models.Q(('state__in', ('waiting', 'unknown'))), fields=['session'], name='calls_in_doubt'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['tenant', 'id'], name='runs_of_tenant'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['status', 'tenant', 'id'], name='runs_by_status'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['session', 'status'], name='runs_of_session'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('status', 'running')), fields=('session',), name='one_running_run_per_session'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('idempotency_key__isnull', False)), fields=('app', 'idempotency_key'), name='one_run_per_idempotency_key'),
        ),
        migrations.AddIndex(
            model_name='approval',
            index=models.Index(fields=['tenant', 'status', 'call'], name='approvals_of_tenant'),
        ),
        migrations.AddIndex(
            model_name='approval',
            index=models.Index(fields=['status', 'expires_at'], name='approvals_by_expiry'),
        ),
    ]
