"""Writes one interview in the forms that transcription tools give it."""

import io
from xml.sax.saxutils import escape, quoteattr

import xlsxwriter

RATE = 4000
SECONDS = 70
TURNS = [
    (0.5, 2.25, "Interviewer", "How are you today?"),
    (3.07, 7.5, "Participant", "Well: not too bad, thanks."),
    (8.0, 12.125, "Participant", "I slept until 10:30 & woke up tired."),
    (13.0, 14.5, "Interviewer", "And at work?"),
    (15.25, 24.0, "Participant", 'They say "take a break".'),
    (25.0, 27.0, "Interviewer", "Do you?"),
    (28.5, 41.75, "Participant", "Sometimes, in the café."),
    (43.0, 45.5, "Interviewer", "Tell me more."),
    (46.0, 47.0, "Interviewer", "Take your time."),
    (48.2, 63.04, "Participant", "There is not much to tell."),
]
ANSWERS = [turn for turn in TURNS if turn[2] == "Participant"]
QUESTIONS = [turn for turn in TURNS if turn[2] == "Interviewer"]
PARTICIPANT_SPANS = [turn[:2] for turn in ANSWERS]
ALL_SPANS = [turn[:2] for turn in TURNS]


def named(interviewer, participant):
    return [
        (start, stop, participant if who == "Participant" else interviewer, text) for start, stop, who, text in TURNS
    ]


def named_where_changed(turns=TURNS):
    previous = ["", *(who for _, _, who, _ in turns)]
    return [
        (start, stop, "" if who == before else who, text)
        for (start, stop, who, text), before in zip(turns, previous, strict=False)
    ]


def words_of(turns):
    """Divide each turn evenly among its words."""
    words = []
    for start, stop, who, text in turns:
        tokens = text.lower().split()
        edges = [round(start + (stop - start) * index / len(tokens), 3) for index in range(len(tokens) + 1)]
        words += [(edges[index], edges[index + 1], who, token) for index, token in enumerate(tokens)]
    return words


def labelled_by_speaker(turns):
    return [(start, stop, who, who) for start, stop, who, _ in turns]


def clock(seconds, point="."):
    return f"00:{int(seconds // 60):02d}:{seconds % 60:06.3f}".replace(".", point)


def lines(header, pattern, turns=TURNS):
    """Fill in a pattern for each turn. It may use any of the names below."""
    text = header
    for number, (start, stop, who, words) in enumerate(turns, 1):
        text += pattern.format(
            n=number,
            start=start,
            stop=stop,
            length=round(stop - start, 3),
            start_ms=round(1000 * start),
            stop_ms=round(1000 * stop),
            start_clock=clock(start),
            stop_clock=clock(stop),
            vtt=f"{clock(start)} --> {clock(stop)}",
            srt=f"{clock(start, ',')} --> {clock(stop, ',')}",
            who=who,
            prefix=f"{who}: " if who else "",
            text=words,
            escaped=escape(words),
            quoted='"' + words.replace('"', '""') + '"',
        )
    return text


def textgrid(tiers, *, long=False, number=str, pause=""):
    """Write a tier for each name, with an interval for each turn and each pause."""
    fields = [("xmin = ", 0), ("xmax = ", SECONDS), ("tiers? ", "<exists>"), ("size = ", len(tiers))]
    for tier_number, (name, turns) in enumerate(tiers.items() if isinstance(tiers, dict) else tiers, 1):
        intervals, time = [], 0
        for start, stop, _, text in [*turns, (SECONDS, SECONDS, "", "")]:
            intervals += [(time, start, pause), (start, stop, text.replace('"', '""'))]
            time = stop
        intervals = [interval for interval in intervals if interval[0] < interval[1]]
        fields += [(f"item [{tier_number}]:\n class = ", '"IntervalTier"'), ("name = ", f'"{name}"')]
        fields += [("xmin = ", 0), ("xmax = ", SECONDS), ("intervals: size = ", len(intervals))]
        for index, (start, stop, text) in enumerate(intervals, 1):
            fields += [(f"intervals [{index}]:\n xmin = ", number(start)), ("xmax = ", number(stop))]
            fields.append(("text = ", f'"{text}"'))
    body = "".join(f"{label if long else ''}{value}\n" for label, value in fields)
    return f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{body}'


def eaf(tiers, *, participants=None, dependents=None, origin=0):
    """Write an ELAN file. `dependents` gives, by name, a tier's parent and a value for each of its annotations."""
    slots, elements = [], []
    for tier_number, (name, turns) in enumerate(tiers.items()):
        person = f" PARTICIPANT={quoteattr(participants[name])}" if name in (participants or {}) else ""
        elements.append(f'<TIER LINGUISTIC_TYPE_REF="default-lt"{person} TIER_ID={quoteattr(name)}>')
        for index, (start, stop, _, text) in enumerate(turns):
            slots += [round(1000 * start) - origin, round(1000 * stop) - origin]
            elements.append(
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{tier_number}_{index}" '
                f'TIME_SLOT_REF1="ts{len(slots) - 1}" TIME_SLOT_REF2="ts{len(slots)}">'
                f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        elements.append("</TIER>")
    for number, (name, (parent, values)) in enumerate((dependents or {}).items()):
        elements.append(f'<TIER LINGUISTIC_TYPE_REF="ref" PARENT_REF={quoteattr(parent)} TIER_ID={quoteattr(name)}>')
        elements += [
            f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="r{number}_{index}" '
            f'ANNOTATION_REF="a{list(tiers).index(parent)}_{index}">'
            f"<ANNOTATION_VALUE>{escape(value)}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
            for index, value in enumerate(values)
        ]
        elements.append("</TIER>")
    order = [f'<TIME_SLOT TIME_SLOT_ID="ts{number}" TIME_VALUE="{time}"/>' for number, time in enumerate(slots, 1)]
    return "\n".join(
        [
            '<?xml version="1.0" encoding="UTF-8"?>',
            '<ANNOTATION_DOCUMENT AUTHOR="" FORMAT="3.0" VERSION="3.0">',
            '<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds">',
            f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///data/visit.wav" MIME_TYPE="audio/x-wav" TIME_ORIGIN="{origin}"/>',
            "</HEADER>",
            *("<TIME_ORDER>", *order, "</TIME_ORDER>"),
            *elements,
            "</ANNOTATION_DOCUMENT>\n",
        ]
    )


def workbook(sheets, number_format=None):
    """Write an .xlsx file from each sheet's rows. `number_format` applies to the floats."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        style = book.add_format({"num_format": number_format}) if number_format else None
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row_index, row in enumerate(rows):
                for column, cell in enumerate(row):
                    sheet.write(row_index, column, cell, style if isinstance(cell, float) else None)
    return buffer.getvalue()
