"""Running a call by each of its routes in turn."""

from nkilib_ext.primitives.core import routes
from nkilib_ext.primitives.core.routes import cheapest, plans


def by_every_route(monkeypatch, run):
    """What ``run()`` gives by each route that can do the job, with the route that is chosen first."""
    rivals = []

    def watch(candidates, *operands):
        chosen = cheapest(candidates, *operands)
        if not rivals:
            rivals.extend(dict.fromkeys([chosen.route, *(plan.route for plan in plans(candidates, operands))]))
        return chosen

    def insist_on(route):
        def choose(candidates, *operands):
            can = any(plan.route == route for plan in plans(candidates, operands))
            return cheapest((route,) if can else candidates, *operands)

        return choose

    with monkeypatch.context() as patch:
        patch.setattr(routes, "cheapest", watch)  # routes that nest others have imported the real one
        results = [run()]
        for route in rivals[1:]:
            patch.setattr(routes, "cheapest", insist_on(route))
            results.append(run())
    return results
