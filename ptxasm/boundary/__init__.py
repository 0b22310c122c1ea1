"""The rules that hold between a snippet and every host.

An adapter describes its arguments as `elements.Held` values and numbers, and itself as an
`elements.Host`. `binding.Binding` then makes the plan of the call: `admission` checks the
arguments, `origins` finds the types of the results, `lanes` keeps the elements of a packed call in
their places, and `packing` wraps the snippet around the host's registers.
"""
