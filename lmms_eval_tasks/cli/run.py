"""`halluc run`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from lmms_eval_tasks.errors import HallucError


def run(
    context: typer.Context,
    recipe: Annotated[str | None, typer.Argument(help="A name from --list, or its checkpoint.")] = None,
    stock: Annotated[bool, typer.Option("--stock", help="Use lmms-eval's own wrapper, not the fast route.")] = False,
    frames: Annotated[str, typer.Option(help="Frame counts in place of the paper's, such as 16,32,64.")] = "",
    task: str = "elv_halluc",
    out: Annotated[Path, typer.Option(help="Each run gets a folder in this one.")] = Path("runs"),
    model_args: Annotated[str, typer.Option(help="Added to the recipe's, such as pretrained=/local/copy.")] = "",
    gen_kwargs: Annotated[str, typer.Option(help="Added to the recipe's, such as max_new_tokens=16384.")] = "",
    limit: Annotated[int | None, typer.Option(min=3, help="Ask only the first questions, as a trial.")] = None,
    processes: Annotated[int, typer.Option(min=1, help="One for each GPU.")] = 1,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the lmms-eval command and stop.")] = False,
    list_recipes: Annotated[bool, typer.Option("--list", help="Show the recipes.")] = False,
) -> None:
    """Evaluate one of the paper's models with the paper's settings. Arguments after -- go to lmms-eval."""
    from lmms_eval_tasks.models.launch import Job, check_data, parse_pairs
    from lmms_eval_tasks.models.recipes import find_recipe

    if list_recipes:
        _print_recipes()
        return
    if recipe is None:
        raise HallucError("Name a recipe. `halluc run --list` shows them.")
    chosen = find_recipe(recipe)
    counts = [count.strip() for count in frames.split(",") if count.strip()]
    if not all(count.isdecimal() and int(count) > 0 for count in counts):
        raise HallucError(f"--frames takes positive whole numbers, such as 16,32,64, not {frames!r}.")
    if "," in str(out):
        raise HallucError("lmms-eval cannot write to a path with a comma. Choose another --out.")
    overrides = parse_pairs(model_args, "--model-args"), parse_pairs(gen_kwargs, "--gen-kwargs")
    passed_on = [*(["--limit", str(limit)] if limit else []), *context.args]
    sweep: list[int | None] = [*map(int, counts)]
    jobs = [Job(chosen, stock, count, task, out, *overrides, processes, passed_on) for count in sweep or [None]]
    for note in filter(None, (chosen.note, chosen.route(stock).note)):
        print(f"note: {note}", file=sys.stderr)
    if dry_run:
        print("\n".join(shlex.join(job.command()) for job in jobs))
        return

    from lmms_eval_tasks.results.scoring import evaluate_run
    from lmms_eval_tasks.results.terminal import print_scores

    jobs[0].check_can_run()
    check_data(task.split(","))
    incomplete = False
    for job in jobs:
        for scores in (evaluate_run(found).scores for found in job.run()):
            print_scores(scores)
            incomplete |= scores["incomplete"]
    if incomplete:
        raise HallucError("A run is incomplete; see above.")


def _print_recipes() -> None:
    from lmms_eval_tasks.models.recipes import recipes

    rows = [("RECIPE", "FRAMES", "FAST", "STOCK", "CHECKPOINT")]
    for recipe in recipes().values():
        routes = ["-" if route.unavailable else route.wrapper for route in (recipe.fast, recipe.stock)]
        rows.append((recipe.name, str(recipe.frames or "default"), routes[0], routes[1], recipe.checkpoint))
    for row in rows:
        print("{:<29}{:<9}{:<19}{:<13}{}".format(*row))
    print("\nWe know 17 of the paper's 19 models by name. The other two are Qwen3-VL variants, so all are listed.")
