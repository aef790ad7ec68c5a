"""The cutter's native loops. One walks the network; the other only touches what that found."""

from nsc.arrays import Ints
from nsc.jit.loops import native

# The columns of the table that both take. Each has a number or an array per space, or per link.
COLUMNS = 22
(
    CHOSEN,  # space: the rows found so far
    MARKS,  # space: for each row its place among those plus one, or 0; all 0 between cuts
    LEVELS,  # space: each row's level, if it has one
    NEW_ROW,  # space with levels: where each row that was found goes
    OLD_ROW,  # and the other way
    GROUP,  # space: its recursion
    SEEDS,  # space: how many it has; they count as found once their turn has come
    DONE,  # space: how many of the found rows have been followed
    TOP,  # recursion: how many levels the cut has
    ORDER,  # the links, sorted by the space that they lead from, downward
    FROM,
    TO,  # link: negative for a table
    OFFSETS,
    INDEX,
    FOUND_OFFSETS,  # link: as it is between the rows that were found
    FOUND_INDEX,
    COUNT,  # space: how many rows were found
    ENTRIES,
    AT_OFFSETS,  # link: where its new array is in the output, or -1 if it needs none
    AT_INDEX,
    AT_LEVELS,
    DEPTH,
) = range(COLUMNS)


@native
def choose(table: Ints, spaces: int, links: int, stride: int) -> int:
    """Find all that the seeds reach. Gives a bound on the size of the output."""
    counts = table[COUNT]
    for space in range(spaces):
        counts[space] = 0
        table[DONE][space] = 0
        table[TOP][space] = 0
    for link in range(links):
        table[ENTRIES][link] = 0
        if table[OFFSETS][link]:
            table[FOUND_OFFSETS][link][0] = 0
    progress = 0
    while True:
        if not progress:
            for space in range(spaces):
                more = min(max(table[SEEDS][space] - counts[space], 0), stride)
                counts[space] += more
                progress += more
            if not progress:
                break
        progress = 0
        k = 0
        while k < links:
            space = table[FROM][table[ORDER][k]]
            rows = table[CHOSEN][space]
            first = table[DONE][space]
            last = counts[space]
            table[DONE][space] = last
            progress += last - first
            while k < links and table[FROM][table[ORDER][k]] == space:
                link = table[ORDER][k]
                k += 1
                if first == last:
                    continue
                offsets = table[OFFSETS][link]
                index = table[INDEX][link]
                found_offsets = table[FOUND_OFFSETS][link]
                found = table[FOUND_INDEX][link]
                at = table[ENTRIES][link]
                target = table[TO][link]
                marks = table[MARKS][max(target, 0)]
                chosen = table[CHOSEN][max(target, 0)]
                count = counts[max(target, 0)]
                for i in range(first, last):
                    start = rows[i]
                    stop = start + 1
                    if offsets:
                        stop = offsets[stop]
                        start = offsets[start]
                        found_offsets[i + 1] = at + stop - start
                    for entry in range(start, stop):
                        row = entry
                        if index:
                            row = index[entry]
                        if target < 0:
                            found[at] = row
                        elif marks:
                            if not marks[row]:
                                chosen[count] = row
                                count += 1
                                marks[row] = count
                            found[at] = marks[row] - 1
                        else:
                            chosen[count] = row
                            count += 1
                        at += 1
                counts[max(target, 0)] = count
                table[ENTRIES][link] = at
    room = 0
    for space in range(spaces):
        rows = table[CHOSEN][space]
        marks = table[MARKS][space]
        levels = table[LEVELS][space]
        if marks:
            for i in range(counts[space]):
                marks[rows[i]] = 0
        if levels:
            top = table[TOP][table[GROUP][space]]
            own = table[NEW_ROW][space]
            for i in range(counts[space]):
                own[i] = levels[rows[i]]
                top = max(top, own[i] + 1)
            table[TOP][table[GROUP][space]] = top
    for space in range(spaces):
        if table[LEVELS][space]:
            room += table[TOP][table[GROUP][space]] + 2
    for link in range(links):
        room += table[ENTRIES][link] + counts[table[FROM][link]] + 1
    return room


@native
def emit(table: Ints, spaces: int, links: int, out: Ints) -> int:
    """Sort the rows of recursions by level, and write the levels and the links in that order."""
    counts = table[COUNT]
    at = 0
    for space in range(spaces):
        new_row = table[NEW_ROW][space]
        if not new_row:
            continue
        old_row = table[OLD_ROW][space]
        depth = table[TOP][table[GROUP][space]]
        table[AT_LEVELS][space] = at
        table[DEPTH][space] = depth
        for level in range(depth + 2):
            out[at + level] = 0
        for i in range(counts[space]):
            out[at + new_row[i] + 2] += 1
        for level in range(depth):
            out[at + level + 2] += out[at + level + 1]
        for i in range(counts[space]):
            cursor = at + new_row[i] + 1
            new_row[i] = out[cursor]
            old_row[out[cursor]] = i
            out[cursor] += 1
        at += depth + 1
    for link in range(links):
        count = counts[table[FROM][link]]
        old_row = table[OLD_ROW][table[FROM][link]]
        offsets = table[FOUND_OFFSETS][link]
        target = table[TO][link]
        has_index = 1
        renumbered = 0
        if target >= 0:
            has_index = table[MARKS][target]
            renumbered = table[NEW_ROW][target]
        found = table[FOUND_INDEX][link]
        new_row = table[NEW_ROW][max(target, 0)]
        table[AT_OFFSETS][link] = -1
        bounds = at
        if offsets:
            table[AT_OFFSETS][link] = at
            out[at] = 0
            at += count + 1
        written = 0
        moved = 0
        for i in range(count):
            start = i
            if old_row:
                start = old_row[i]
            stop = start + 1
            if offsets:
                stop = offsets[stop]
                start = offsets[start]
                out[bounds + i + 1] = written + stop - start
            for entry in range(start, stop):
                row = entry
                if has_index:
                    row = found[entry]
                if renumbered:
                    row = new_row[row]
                out[at + written] = row
                moved |= row ^ written
                written += 1
        table[AT_INDEX][link] = -1
        if moved:
            table[AT_INDEX][link] = at
            at += written
    return at
