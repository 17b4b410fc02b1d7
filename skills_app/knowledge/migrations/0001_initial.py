import django.core.validators
import django.db.models.deletion
import sessions_app.fields
import skills_app.knowledge.models
import skills_app.models.secrets
import skills_app.network.validators
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('sessions_app', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Document',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('collection', models.CharField(max_length=128, validators=[django.core.validators.RegexValidator('\\A[a-zA-Z0-9_][a-zA-Z0-9_.-]*\\Z', 'Use letters, digits, dots, hyphens and underscores.')])),
                ('name', models.CharField(max_length=255, validators=[skills_app.knowledge.models.validate_file_name])),
                ('size', models.PositiveIntegerField(default=0, editable=False)),
                ('sha256', models.CharField(editable=False, max_length=64)),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='Edition',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('status', models.CharField(choices=[('queued', 'Queued'), ('reading', 'Reading'), ('indexing', 'Indexing'), ('ready', 'Ready'), ('failed', 'Failed')], default='queued', max_length=10)),
                ('total', models.PositiveIntegerField(default=0)),
                ('done', models.PositiveIntegerField(default=0)),
                ('error', models.TextField(blank=True)),
                ('warning', models.TextField(blank=True)),
                ('failures', models.PositiveSmallIntegerField(default=0)),
                ('embedder', models.CharField(blank=True, max_length=32)),
                ('document', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='editions', to='knowledge.document')),
                ('tenant', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.tenant')),
            ],
        ),
        migrations.CreateModel(
            name='Chunk',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('vector', models.BinaryField()),
                ('terms', models.TextField()),
                ('place', models.TextField()),
                ('text', models.TextField()),
                ('edition', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='chunks', to='knowledge.edition')),
            ],
        ),
        migrations.CreateModel(
            name='Batch',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.PositiveIntegerField()),
                ('passages', models.BinaryField()),
                ('edition', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='batches', to='knowledge.edition')),
            ],
        ),
        migrations.CreateModel(
            name='EmbeddingEndpoint',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('base_url', models.CharField(help_text='What comes before /embeddings, such as https://api.openai.com/v1.', max_length=2000, validators=[skills_app.network.validators.validate_url], verbose_name='base URL')),
                ('model', models.CharField(help_text='Such as text-embedding-3-small.', max_length=200)),
                ('api_key', sessions_app.fields.SecretField(blank=True, default=str)),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='%(class)ss', to='sessions_app.tenant')),
            ],
            options={
                'verbose_name_plural': 'embeddings',
            },
            bases=(skills_app.models.secrets.SendsSecrets, models.Model),
        ),
        migrations.CreateModel(
            name='File',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('arriving_since', models.DateTimeField(null=True)),
                ('tenant', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.tenant')),
            ],
        ),
        migrations.AddField(
            model_name='edition',
            name='file',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='editions', to='knowledge.file'),
        ),
        migrations.CreateModel(
            name='Part',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('content', models.BinaryField()),
                ('file', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='parts', to='knowledge.file')),
            ],
        ),
        migrations.CreateModel(
            name='Shelf',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('collection', models.CharField(max_length=128)),
                ('space', models.CharField(max_length=32)),
                ('dimensions', models.PositiveIntegerField()),
                ('in_pgvector', models.BooleanField()),
                ('version', models.PositiveBigIntegerField(default=0)),
                ('tenant', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.tenant')),
            ],
        ),
        migrations.AddField(
            model_name='edition',
            name='shelf',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='editions', to='knowledge.shelf'),
        ),
        migrations.AddConstraint(
            model_name='document',
            constraint=models.UniqueConstraint(fields=('tenant', 'collection', 'name'), name='one_document_per_name'),
        ),
        migrations.AddConstraint(
            model_name='batch',
            constraint=models.UniqueConstraint(fields=('edition', 'number'), name='one_batch'),
        ),
        migrations.AddConstraint(
            model_name='embeddingendpoint',
            constraint=models.UniqueConstraint(fields=('tenant',), name='one_embedding_endpoint'),
        ),
        migrations.AddConstraint(
            model_name='shelf',
            constraint=models.UniqueConstraint(fields=('tenant', 'collection', 'space', 'dimensions'), name='one_shelf'),
        ),
        migrations.AddIndex(
            model_name='edition',
            index=models.Index(fields=['tenant', 'status'], name='editions_by_status'),
        ),
    ]
