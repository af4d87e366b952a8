"""Reads ELAN's annotation files (.eaf). Its tab-delimited exports are read as tables."""

from xml.etree import ElementTree

from ivec.corpus.transcripts.speakers import is_known_speaker, is_speaker_heading
from ivec.corpus.transcripts.tiers import Layer, Tier, parse_tier_name, turns_of_tiers
from ivec.corpus.transcripts.turns import ReadingContext, Span, Turn, make_turn
from ivec.errors import IvecError


def is_eaf(text: str) -> bool:
    return "<ANNOTATION_DOCUMENT" in text[:2000]


def read_eaf(text: str, context: ReadingContext) -> list[Turn]:
    """Return the turns on the speakers' tiers."""
    try:
        tiers = _tiers(ElementTree.fromstring(text.lstrip()), context)
    except IvecError:
        raise
    except (ElementTree.ParseError, KeyError, ValueError, OverflowError) as error:
        raise IvecError(f"{context.file} is not a whole ELAN file ({error}). Save it from ELAN again.") from None
    return turns_of_tiers(tiers, context)


def _tiers(document: ElementTree.Element, context: ReadingContext) -> list[Tier]:
    """Return the tiers that may hold turns. A tier that only annotates another is left out."""
    spans = _annotation_spans(document, context)
    elements = {element.attrib["TIER_ID"]: element for element in document.iter("TIER")}
    tiers = []
    for name, element in elements.items():
        parent = elements.get(element.get("PARENT_REF", ""))
        if parent is not None and not _is_about_speakers(element, parent, context):
            continue
        transcription = _dependent_transcription(name, elements)
        intervals = []
        for annotation in element.iterfind("ANNOTATION/*"):
            identifier = annotation.attrib["ANNOTATION_ID"]
            if identifier in spans:
                words = transcription.get(identifier) or annotation.findtext("ANNOTATION_VALUE", "")
                intervals.append(make_turn(*spans[identifier], None, words))
            elif parent is None:
                raise ValueError(f"annotation {identifier} has no times")
        tiers.append(Tier(name, intervals, element.get("PARTICIPANT", "").strip()))
    return tiers


def _is_about_speakers(tier: ElementTree.Element, parent: ElementTree.Element, context: ReadingContext) -> bool:
    """A dependent tier annotates its parent, unless it names the speakers or is another person's."""
    name, participant = tier.attrib["TIER_ID"], tier.get("PARTICIPANT", "")
    if is_speaker_heading(name) or is_known_speaker(name, context):
        return True
    aligned = tier.find("ANNOTATION/ALIGNABLE_ANNOTATION") is not None
    return aligned and participant not in ("", parent.get("PARTICIPANT"))


def _dependent_transcription(parent: str, tiers: dict[str, ElementTree.Element]) -> dict[str, str]:
    """Return the words by the id of the parent's annotation. A parent tier often holds only reference numbers."""
    for name, tier in tiers.items():
        if tier.get("PARENT_REF") == parent and parse_tier_name(name)[1] == Layer.UTTERANCES:
            return {
                annotation.attrib["ANNOTATION_REF"]: annotation.findtext("ANNOTATION_VALUE", "")
                for annotation in tier.iter("REF_ANNOTATION")
            }
    return {}


def _annotation_spans(document: ElementTree.Element, context: ReadingContext) -> dict[str, Span]:
    """Return the times in the recording of each annotation that has times, or that refers to one that has."""
    origin = _time_origin(document, context)
    times = {
        slot.attrib["TIME_SLOT_ID"]: (int(slot.attrib["TIME_VALUE"]) + origin) / 1000
        for slot in document.iter("TIME_SLOT")
        if "TIME_VALUE" in slot.attrib
    }
    spans = {}
    for annotation in document.iter("ALIGNABLE_ANNOTATION"):
        start, stop = annotation.attrib["TIME_SLOT_REF1"], annotation.attrib["TIME_SLOT_REF2"]
        if start in times and stop in times:
            spans[annotation.attrib["ANNOTATION_ID"]] = times[start], times[stop]
    for annotation in document.iter("REF_ANNOTATION"):
        if annotation.attrib["ANNOTATION_REF"] in spans:
            spans[annotation.attrib["ANNOTATION_ID"]] = spans[annotation.attrib["ANNOTATION_REF"]]
    return spans


def _time_origin(document: ElementTree.Element, context: ReadingContext) -> int:
    """Return the millisecond of the recording that ELAN counts as zero. Each linked media file has its own."""
    origins = {
        media.get("MEDIA_URL", ""): int(media.get("TIME_ORIGIN", 0)) for media in document.iter("MEDIA_DESCRIPTOR")
    }
    if len(set(origins.values())) <= 1:
        return next(iter(origins.values()), 0)
    recording = context.find_recording(origins)
    if recording is None:
        raise context.unlisted_recording(origins, "the name of the linked file in ELAN")
    return origins[recording]
