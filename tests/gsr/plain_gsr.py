"""The gSR as its equations read, with a full SVD on every trial: the reference for tests and benchmarks."""

from itertools import permutations, product

import numpy as np


def sharing(sigma):
    """The matrix that averages weights over tied components, and zeroes those of negligible ones."""
    tied = np.abs(sigma[:, None] - sigma) <= 1e-9 * sigma[0]
    return tied * ((sigma > 1e-6 * sigma[0]) / tied.sum(axis=1))[:, None]


def relabellings(n_stimuli, n_actions):
    return np.array(
        [
            [old * n_actions + action for old, order in zip(shuffle, orders, strict=True) for action in order]
            for shuffle in permutations(range(n_stimuli))
            for orders in product(permutations(range(n_actions)), repeat=n_stimuli)
        ]
    )


def best_match(old, m, orders):
    candidates = old[orders[:, :, None], orders[:, None, :]]
    scores = (candidates * m).sum(axis=(1, 2))
    return candidates[scores >= scores.max() - 1e-9 * np.linalg.norm(m) * np.linalg.norm(old)].mean(axis=0)


def plain_gsr(trials, alpha, gamma, omega_self, omega_prev, beta, lapse, rank=2, centred=1, tau=None, matched=False):
    """Gives (trial, [p_choice and the three prediction errors]), and M after each trial."""
    n_actions, feedback, rank = len(trials.actions), trials.feedback, int(rank)
    table, history, remembered, structure = np.full((len(trials), 4), np.nan), [], None, None
    for session, n_stimuli in enumerate(trials.n_stimuli):
        size = n_stimuli * n_actions
        m, a, updated, keep = np.zeros((size, size)), None, False, (np.arange(size) < rank) * 1.0
        orders = relabellings(n_stimuli, n_actions) if matched else None
        schema = remembered if tau is None else (tau if session else None)
        spectrum = None if schema is None else np.pad(schema, (0, size))[:size]
        for t in np.flatnonzero(trials.session == session):
            shown, action = (
                slice(trials.stimulus[t] * n_actions, (trials.stimulus[t] + 1) * n_actions),
                trials.action[t],
            )
            if action >= 0:
                logits = np.zeros(n_actions) if a is None else beta * (a @ m)[shown]
                odds = np.exp(logits - logits.max())
                table[t, 0] = (1 - lapse) * odds[action] / odds.sum() + lapse / n_actions
            if action >= 0 and not np.isnan(feedback[t]):
                b, chosen = np.zeros(size), np.arange(n_actions) == action
                b[shown] = chosen if feedback[t] else ~chosen / (n_actions - 1)
                if a is not None:
                    mean = centred * m.mean(axis=0)
                    u, sigma, vt = np.linalg.svd(m - mean)
                    local = alpha * np.outer(a, b + gamma * b @ m - a @ m)
                    share = sharing(sigma)
                    to_self = mean + (u * (sigma * (share @ keep))) @ vt - m
                    cross_context, generalization = omega_self * np.outer(a, a @ to_self), 0 * m
                    if spectrum is not None and matched:
                        generalization = omega_prev * (best_match(structure, m, orders) - m)
                    elif spectrum is not None:
                        generalization = omega_prev * (mean + (u * (share @ spectrum)) @ vt - m)
                    table[t, 1:] = [np.linalg.norm(term) for term in (local, cross_context, generalization)]
                    m, updated = m + local + cross_context + generalization, True
                a = b
            history.append(m)
        if updated:
            mean = centred * m.mean(axis=0)
            u, sigma, vt = np.linalg.svd(m - mean)
            remembered, structure = sigma[:rank], mean + (u * (sigma * (sharing(sigma) @ keep))) @ vt
    return table, history
