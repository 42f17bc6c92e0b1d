site_name: formulacv
hooks: [docs/site_hook.py]
watch: [README.md, CHANGELOG.md, vignettes]

theme:
  name: mkdocs
  # Nothing is loaded from another host.
  highlightjs: false

markdown_extensions:
  - codehilite: {guess_lang: false, noclasses: true}

# With --strict, a page that is left out of the navigation or a broken link fails the build.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Contents: docs/README.md
  - Porting:
      - docs/phrasebook.md
      - docs/differences.md
      - docs/files.md
      - docs/distributions.md
  - Recipes:
      - docs/recipes.md
      - docs/recipe-did.md
      - docs/recipe-discontinuity.md
      - docs/recipe-garch.md
      - docs/recipe-systems.md
      - docs/recipe-cox.md
      - docs/recipe-cointegration.md
      - docs/recipe-stl.md
  - Fitting:
      - docs/formulas.md
      - docs/models.md
      - docs/verbs.md
      - docs/outcomes.md
      - docs/durations.md
      - docs/sample-selection.md
      - docs/nls.md
      - docs/panels.md
      - docs/many-models.md
      - docs/event-studies.md
      - docs/fixest.md
      - docs/plm.md
      - docs/instruments.md
      - docs/smooths.md
      - docs/mixed-models.md
      - docs/time-series.md
      - docs/arima.md
      - docs/var.md
      - docs/series-tests.md
      - docs/glmnet.md
      - docs/causal.md
  - After a fit:
      - docs/inference.md
      - docs/tests.md
      - docs/test-sizes.md
      - docs/margins.md
      - docs/bootstrap.md
      - docs/tables.md
  - Choosing:
      - docs/comparing.md
      - docs/forecasting.md
      - docs/sureness.md
      - docs/averaging.md
      - docs/search.md
      - docs/command.md
  - Large data:
      - docs/performance.md
      - docs/limits.md
      - docs/dask.md
  - Vignettes:
      - Overview: vignettes/README.md
      - vignettes/01-polynomial-degree.md
      - vignettes/02-overfitting.md
      - vignettes/03-one-split-is-noisy.md
      - vignettes/04-ridge-and-lasso.md
      - vignettes/05-specification-search.md
      - vignettes/06-panels-time-and-logs.md
      - vignettes/07-porting-from-r.md
      - vignettes/08-how-sure-is-the-winner.md
      - vignettes/09-forecasting.md
      - vignettes/10-panels-and-instruments.md
      - vignettes/11-a-whole-script.md
      - vignettes/12-counts.md
      - vignettes/13-many-controls.md
      - vignettes/14-a-staggered-event-study.md
      - vignettes/15-how-smooth-and-how-pooled.md
      - vignettes/16-does-the-finding-survive.md
  - Reference:
      - docs/api.md
      - data/README.md
      - CHANGELOG.md
      - docs/architecture.md
      - docs/adding-a-model.md
      - docs/glossary.md
