"""The event engine: orders, ties, subtypes and timelines, on plain arrays.

Each marker passes through levels, and reaching one is an *event*. An *order* gives each event a
*position* from 1 to K; at *stage* k, from 0 to K, the events at positions up to k have happened.
Each *subtype* has an order of its own. A subject with visits x[1..T] has the likelihood

    sum over subtypes c and stages k[1..T] of
        f[c] w[c, group, k[1]]                         the stage prior
        * product over t > 1 of P[c](k[t] | k[t-1])    the transitions
        * product over t of p(x[t] | c, k[t])          the emissions

Without time there are no transitions, and T is 1. With time the visits are *linked*, and the model
is a *timeline*: a mixture of continuous-time hidden Markov models.

There are two methods. *Classic* follows the papers: each marker's densities are fitted alone and
frozen, all subjects are one group, and the most likely orders are reported. *Joint* seeks the
posterior of everything: densities are *learned* with the orders, controls are a group with stage
weights of their own, and a *noise* ties the emissions of all markers and visits together.

fitting
    The way in: from a cohort to finished estimates.
model
    The three factors above, and the exact likelihood and posterior in float64.
kernels
    The fast likelihood in float32, and the compiled moves of search and sampling.
sampler
    The joint method's Gibbs sampler, with learned markers and correlated noise.
sampler
    The joint method's Gibbs sampler.
estimate
    EM, the search for orders, MCMC, and what is reported of them.
predict
    Stages, subtypes and forecasts for new visits.
"""
