"""The joint method's Gibbs sampler, in compiled steps on 64 subjects at once.

Given the factors of `model.noise`, markers are independent again, so the fast likelihood and its
moves of orders serve as they are. `sweep` lists the steps, and `state` the arrays that they share.
"""
