"""What a recording's header says: which format it has, which library reads it, and whether the file is whole.

One rule picks the library. libsndfile reads, in place, a file of one of its formats whose exact length is known
without decoding it. FFmpeg decodes every other file, and the length is then what decodes. Both libraries open
truncated files without complaint, so the sizes that a header announces are compared with the file's size here.
"""

import re
import struct
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import IO, NamedTuple

from ivec.audio import mp3
from ivec.io.files import read_at


class BadAudioError(Exception):
    """A file cannot be used. The message is the rest of a sentence that begins with the file's name."""


class TruncatedError(BadAudioError):
    """A file ends before its audio does."""

    def __init__(self, evidence: str) -> None:
        super().__init__(f"is truncated: {evidence}. Copy or export it again.")


class Pcm16Layout(NamedTuple):
    """Where the samples of a 16-bit WAV file lie."""

    rate: int
    channels: int
    offset: int
    length: int


class Header(NamedTuple):
    """How a file is to be read. The defaults describe one that libsndfile reads."""

    demuxer: str = ""
    """FFmpeg's name for the format, if FFmpeg is to decode the file."""
    parts: tuple[tuple[int, int], ...] = ()
    """The start and stop, in bytes, of each file that was joined into this one."""
    size_unknown: bool = False
    """Whether only the last packet can show that the file was cut."""
    announced_length: int = 0
    """The number of samples that must decode, where the header counts samples and not bytes."""
    pcm16: Pcm16Layout | None = None
    """The layout of the usual kind of WAV file, which needs no library."""


def read_header(stream: IO[bytes], size: int, *, piped: bool = False) -> Header:
    """Recognise a file of `size` bytes by its contents, and refuse it if it is truncated or is not a recording.

    As in Kaldi, the size in the header of a WAV file is not trusted if the file was `piped` from a command.
    """
    if not size:
        raise BadAudioError("is empty. Copy or record it again.")
    start = mp3.skip_id3(stream, 0)
    opening = read_at(stream, start, 400)
    try:
        if _WAV_SIGNATURE.match(opening):
            return _wav(stream, opening[:4], start, size, piped)
        for signature, inspect in _CONTAINERS.items():
            if re.match(signature, opening, re.DOTALL):
                return inspect(stream, start, size)
    except struct.error:
        raise TruncatedError("it ends within its header") from None
    for signature, demuxer in _PLAIN_STREAMS.items():
        if re.match(signature, opening, re.DOTALL):
            return Header(demuxer, size_unknown=True)
    if re.match(_RARE_LIBSNDFILE_FORMATS, opening, re.DOTALL):
        return Header()
    return _mp3(stream, start, size)  # MP3 has no signature, so its frames are searched for.


def _unpack(layout: str, stream: IO[bytes], offset: int) -> tuple:
    return struct.unpack(layout, read_at(stream, offset, struct.calcsize(layout)))


def _check_size(announced: int, present: int, slack: int = 0) -> None:
    if announced > present + slack:
        raise TruncatedError(f"it holds {max(present, 0)} of the {announced} bytes that its header announces")


def _is_placeholder(announced: int, present: int) -> bool:
    """A program that streams a file cannot know its size, and writes 0 or a number near the limit of the field."""
    near_limit = 0x7EFF0000 <= announced <= 0x8000FFFF or 0xFFFF0000 <= announced <= 0xFFFFFFFF or announced >= 2**62
    return announced == 0 or (near_limit and announced > present)


def _parts(starts: list[int], stop: int) -> tuple[tuple[int, int], ...]:
    return tuple(pairwise([*starts, stop]))


def _chunks(stream: IO[bytes], offset: int, layout: str, alignment: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield the name, position and size of each chunk's contents, and raise struct.error at the file's end."""
    while True:
        name, size = _unpack(layout, stream, offset)
        offset += struct.calcsize(layout)
        if layout == _WAVE64_CHUNK:  # Its sizes include the chunk's own header.
            size = max(size - struct.calcsize(layout), 0)
        yield name, offset, size
        offset += min(size + -size % alignment, 2**40)


_WAV_SIGNATURE = re.compile(rb"(RIFF|RIFX|RF64|BW64)....WAVE|riff.{20}wave", re.DOTALL)
_WAVE64_CHUNK = "<4s12xQ"
_PCM, _EXTENSIBLE = 1, 0xFFFE
_LIBSNDFILE_WAV_ENCODINGS = {_PCM, 0x02, 0x03, 0x06, 0x07, 0x11, 0x31, 0x38, 0x40}
"""Integer and floating-point PCM, G.711, GSM, and the kinds of ADPCM that libsndfile decodes."""


def _wav(stream: IO[bytes], form: bytes, start: int, size: int, piped: bool) -> Header:
    """Inspect a WAV, RF64 or Wave64 file. It is read only up to its samples, which suits a member of an archive."""
    order = ">" if form == b"RIFX" else "<"
    if form == b"riff":
        demuxer, chunks = "w64", _chunks(stream, start + 40, _WAVE64_CHUNK, 8)
    else:
        demuxer, chunks = "wav", _chunks(stream, start + 12, f"{order}4sI", 2)
    encoding = channels = rate = width = bits = 0
    long_size = None
    for name, offset, announced in chunks:
        if name == b"fmt ":
            encoding, channels, rate, _, width, bits = _unpack(f"{order}HHIIHH", stream, offset)
            if encoding == _EXTENSIBLE and announced >= 26:
                (encoding,) = _unpack(f"{order}H", stream, offset + 24)
        elif name == b"ds64":
            (long_size,) = _unpack("<Q", stream, offset + 8)
        elif name == b"data":
            break
    if long_size is not None:
        announced = long_size

    present = size - offset
    placeholder = _is_placeholder(announced, present)
    if not placeholder and not piped:
        _check_size(announced, present, slack=width)
    # Tags after the samples are small, so only a second's worth of bytes or more deserves a look.
    outdated = not placeholder and present - announced > rate * width and _samples_follow(stream, offset + announced)
    if form == b"RIFF" and encoding == _PCM and bits == 16 and width == 2 * channels > 0:
        data_bytes = present if placeholder or outdated or piped else min(announced, present)
        return Header(pcm16=Pcm16Layout(rate, channels, offset, data_bytes // width))
    # libsndfile takes a size beyond the end of the file to mean all of it, except in RF64.
    length_unknown = outdated or announced == 0 or (placeholder and form == b"RF64")
    if length_unknown or encoding not in _LIBSNDFILE_WAV_ENCODINGS or form == b"BW64":
        return Header(demuxer, parts=((start, size if placeholder or outdated else offset + announced),))
    return Header()


def _samples_follow(stream: IO[bytes], offset: int) -> bool:
    """Tell whether samples go on past the announced end, as they do when a recorder was not stopped properly."""
    following = read_at(stream, offset, 16)
    if b"RIFF" in following[:5]:
        raise BadAudioError("holds several WAV files that were joined byte by byte. Join them in an audio editor.")
    return any(following) and not re.match(rb"\0{0,7}([\w ]{4}|ID3)", following)


def _aiff(stream: IO[bytes], start: int, size: int) -> Header:
    offset, announced = next(chunk[1:] for chunk in _chunks(stream, start + 12, ">4sI", 2) if chunk[0] == b"SSND")
    if not _is_placeholder(announced, size - offset):
        _check_size(announced, size - offset)
    return Header()


def _caf(stream: IO[bytes], start: int, size: int) -> Header:
    offset, announced = next(chunk[1:] for chunk in _chunks(stream, start + 8, ">4sQ", 1) if chunk[0] == b"data")
    if _is_placeholder(announced, size - offset):
        return Header("caf")
    _check_size(announced, size - offset)
    encoding = read_at(stream, start + 28, 8)  # The flags after "alac" give its bit depth, which libsndfile needs.
    return Header() if re.match(rb"lpcm|ulaw|alaw|alac\0\0\0[\1-\4]", encoding) else Header("caf")


def _au(stream: IO[bytes], start: int, size: int) -> Header:
    offset, announced = _unpack(">II" if read_at(stream, start, 4) == b".snd" else "<II", stream, start + 4)
    if not _is_placeholder(announced, size - start - offset):
        _check_size(announced, size - start - offset)
    return Header()


def _sphere(stream: IO[bytes], start: int, size: int) -> Header:
    text = read_at(stream, start, 1024)
    count = re.search(rb"\nsample_count -i (\d{1,18})", text)
    return Header("nistsphere" if b"shorten" in text else "", announced_length=int(count[1]) if count else 0)


def _flac(stream: IO[bytes], start: int, size: int) -> Header:
    (fields,) = _unpack(">Q", stream, start + 18)
    length = fields % 2**36
    if length and not start:  # libsndfile cannot seek in a FLAC file that begins with a long ID3 tag.
        return Header(announced_length=length)
    return Header("flac", _parts([start], size), size_unknown=not length, announced_length=length)


def _wavpack(stream: IO[bytes], start: int, size: int) -> Header:
    (length,) = _unpack("<I", stream, start + 12)
    return Header("wv", size_unknown=True, announced_length=0 if length == 0xFFFFFFFF else length)


_OGG_PAGE = struct.Struct("<4sxB20xB")
_OGG_FIRST_PAGE, _OGG_LAST_PAGE = 2, 4


def _ogg(stream: IO[bytes], start: int, size: int) -> Header:
    """Follow the pages. A chained file is a series of whole Ogg files, each of which opens with first pages."""
    starts: list[int] = []
    codecs = []
    offset, flags = start, 0
    while offset < size and b"OggS".startswith((page := read_at(stream, offset, _OGG_PAGE.size))[:4]):
        if len(page) < _OGG_PAGE.size:
            raise TruncatedError("it ends within a page")
        previous_flags = flags
        _, flags, segments = _OGG_PAGE.unpack(page)
        body_bytes = sum(stream.read(segments))
        if flags & _OGG_FIRST_PAGE:
            codecs.append(stream.read(7))
            if not previous_flags & _OGG_FIRST_PAGE:
                starts.append(offset)
        offset += _OGG_PAGE.size + segments + body_bytes
    if offset > size:
        raise TruncatedError("it ends within a page")
    if not flags & _OGG_LAST_PAGE:
        if offset < size:
            raise BadAudioError(f"is damaged or truncated: its pages break off at byte {offset}. Copy it again.")
        if codecs[-1:] != [b"OpusHea"]:  # Live recorders of Opus, as in messaging apps, often mark no last page.
            raise TruncatedError("its last page is missing")
    if codecs in ([b"\x01vorbis"], [b"OpusHea"]):
        return Header()
    return Header("ogg", _parts(starts, offset))


def _mp4(stream: IO[bytes], start: int, size: int) -> Header:
    """Follow the boxes of an MP4, M4A, MOV or 3GP file."""
    starts, offset, indexed = [start], start, False
    while offset + 8 <= size:
        announced, name = _unpack(">I4s", stream, offset)
        if announced == 1:
            (announced,) = _unpack(">Q", stream, offset + 8)
        if name in (b"mdat", b"moov", b"moof"):  # Some phones append data that is not a box.
            _check_size(offset + announced, size)
        if name == b"ftyp" and indexed:
            starts.append(offset)
            indexed = False
        indexed = indexed or name == b"moov"
        if announced < 8:  # The box runs to the end of the file.
            break
        offset += announced
    if not indexed:
        raise TruncatedError("it lacks the index that is written when a recording is finished")
    return Header("mov", _parts(starts, size), size_unknown=True)


def _matroska(stream: IO[bytes], start: int, size: int) -> Header:
    """Follow the elements of a Matroska or WebM file. Browsers give sizes only to the innermost ones."""
    starts, offset = [], start
    while offset < size:
        element = read_at(stream, offset, 12)
        name_bytes = 9 - element[0].bit_length()
        if name_bytes > 4:  # No element begins like this, so the rest is padding.
            break
        size_bytes = 9 - element[name_bytes].bit_length() if len(element) > name_bytes else 1
        if element.startswith(b"\x1a\x45\xdf\xa3"):
            starts.append(offset)
        offset += name_bytes + size_bytes
        unknown = 2 ** (7 * size_bytes) - 1
        announced = int.from_bytes(element[name_bytes : name_bytes + size_bytes]) & unknown
        if announced != unknown:  # Otherwise the element's children are followed.
            offset += announced
    _check_size(offset, size)
    return Header("matroska", _parts(starts, offset))


def _asf(stream: IO[bytes], start: int, size: int) -> Header:
    """In a WMA or WMV file, the object that holds the packets follows the header object."""
    (header_bytes,) = _unpack("<Q", stream, start + 16)
    _check_size(start + header_bytes, size)
    (data_bytes,) = _unpack("<Q", stream, start + header_bytes + 16)
    _check_size(start + header_bytes + data_bytes, size)
    return Header("asf", size_unknown=True)


def _avi(stream: IO[bytes], start: int, size: int) -> Header:
    (announced,) = _unpack("<I", stream, start + 4)
    if not _is_placeholder(announced, size):
        _check_size(start + 8 + announced, size, slack=1)
    return Header("avi", size_unknown=True)


def _flv(stream: IO[bytes], start: int, size: int) -> Header:
    """Each tag of an FLV file is followed by its size, which leads back to the tag's type: sound, video or script."""
    (tag_bytes,) = _unpack(">I", stream, size - 4)
    if tag_bytes > size - 4 or read_at(stream, size - 4 - tag_bytes, 1) not in b"\x08\x09\x12":
        raise TruncatedError("it ends within a packet")
    return Header("flv")


def _transport_stream(stream: IO[bytes], start: int, size: int) -> Header:
    if (size - start) % 188 and (size - start) % 192:
        raise TruncatedError("it ends within a packet")
    return Header("mpegts", size_unknown=True)


def _mp3(stream: IO[bytes], start: int, size: int) -> Header:
    _check_size(start, size)
    runs = mp3.frame_runs(stream, size)
    if not runs:
        raise BadAudioError(
            "cannot be read as audio: it is not a sound or video file of a known format. "
            "Check that it is the recording itself, or export it as WAV."
        )
    if not all(run.whole for run in runs):
        raise TruncatedError("some of its MP3 frames are missing or incomplete")
    if len(runs) == 1 and runs[0].counted and runs[0].start == start:
        return Header()
    return Header("mp3", parts=tuple((run.start, run.stop) for run in runs))


_CONTAINERS: dict[bytes, Callable[[IO[bytes], int, int], Header]] = {
    rb"fLaC": _flac,
    rb"wvpk": _wavpack,
    rb"OggS": _ogg,
    rb"FORM....AIF[FC]": _aiff,
    rb"NIST_1A": _sphere,
    rb"caff": _caf,
    rb"\.snd|dns\.": _au,
    rb"....(ftyp|moov|mdat|wide|free|skip)": _mp4,
    rb"\x1a\x45\xdf\xa3": _matroska,
    rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11": _asf,
    rb"RIFF....AVI ": _avi,
    rb"FLV\x01": _flv,
    rb"(....)?G[\0\x40].{186}(....)?G": _transport_stream,
}
"""The function that inspects each format, by the pattern of its first bytes."""

_PLAIN_STREAMS = {
    rb"#!AMR": "amr",
    rb"\xff[\xf0\xf1\xf8\xf9]": "aac",
    rb"\0\0\x01\xba": "mpeg",
}
"""FFmpeg's demuxer for each format that announces no size. FFmpeg never guesses a format, so it opens no playlist."""

# These are HTK, VOC, MATLAB 5 and 4, IRCAM, Amiga IFF, PAF, PVF, AVR, WVE, XI, SDS and MPC 2000.
_RARE_LIBSNDFILE_FORMATS = (
    rb".{8}\0\x02\0\0|Creative Voice|MATLAB 5|.{20}samplerate|\x64\xa3.\0|\0.\xa3\x64|FORM....(8SVX|16SV)"
    rb"| paf|fap |PVF1|2BIT|ALawSound|Extended Instrument|\xf0\x7e.\x01|\x01\x04[ -~]{16}"
)
