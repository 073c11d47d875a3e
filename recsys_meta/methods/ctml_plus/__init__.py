"""The default model: CTML's meta-learning on cross-fitted item statistics. See docs/ctml-plus.md.

The network's weights know no item ids. It reads tables that are made from the events, and learns two things:
a user's *lasting taste*, from their events without times, and what they take *next*, from the times too.
A user's *support* is the events that the network is shown, and their *query* those that it must predict.

Made before training:

    interactions    the events, with ratings on a standard scale
    statistics      each item's counts, means and factors
    descriptions    each item's terms, with any sentence encoder
    guesses         a regression from an item's words to its statistics, for items with few events
    links           each item's neighbours
    sequence        on a dense log, attention over item ids, which `sequence_fitting` fits
    folds           all those tables again, without the events that training will ask about

Drawn for each training step, in NumPy:

    episodes        a support and a query of lasting taste, for each of some users
    next_episodes   the same for what users did next, with the trends of `running_counts`
    sampling        which events are shown and asked, and which items compete
    supports        what the network is shown of an episode's history, read as serving reads it
    batches         episodes and their fold's tables, as one batch

The network, in PyTorch. Start at `model`, which joins these and gives the three steps of a method:

    items           statistics and fields -> an item's vector and key
    users           a support -> the user's features
    inner_learner   those -> the user's own weights, by a few gradient steps
    rating          the user's weights and an item's vector -> the chance of each rating
    ranking         the user -> weights for the items' keys and links, by lasting taste
    timeline        corrects those for what comes next, with the events weighed by `attention`
    repeats         how likely each of the user's own items is to be taken again
    columns         names for the parts of a vector
"""
