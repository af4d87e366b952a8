"""The part of stage 0 that finds the participant in sessions which have no speaker turns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ivec import cache
from ivec.audio.source import AudioSource, Channel
from ivec.cache import Step
from ivec.config.schema import Settings
from ivec.corpus.session import Session
from ivec.corpus.transcripts.reading import read_transcript
from ivec.corpus.transcripts.speakers import find_participant, require_speaker
from ivec.corpus.transcripts.turns import speaker_key
from ivec.diarization import needs_diarizing
from ivec.diarization.diarizer import Diarizer
from ivec.diarization.roles import PARTICIPANT, Roles
from ivec.diarization.sessions import session_roles, with_roles, with_turns
from ivec.diarization.study import diarize_all, learn_interviewers
from ivec.diarization.training import train_diarizer
from ivec.diarization.turn_files import TurnFiles
from ivec.diarization.turns import Diarization, rttm_text
from ivec.errors import IvecError, listed
from ivec.experiment.data import Splits
from ivec.experiment.folder import Folder
from ivec.io.files import StoredFile
from ivec.report.context import DiarizedSession

MOST_UNCLEAR_SHARE = 0.1
_VOICES_DESCRIBED = 10


@dataclass
class Attribution:
    """What diarization made of a corpus."""

    splits: Splits = field(default_factory=dict)
    """The sessions with their participants' turns. Those whose roles are unclear are left out."""
    rows: list[DiarizedSession] = field(default_factory=list)
    rttms: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Audio:
    """Recordings as the input of a cached step. With `sessions`, who speaks in them and when counts too."""

    recordings: Sequence[AudioSource]
    sessions: Sequence[Session] = ()

    @property
    def key(self) -> str:
        files = [(recording.digest(), recording.channel) for recording in self.recordings]
        turns = [(part.name, part.speaker, part.speech_source, part.chosen_voice) for part in self.sessions]
        return cache.digest(files, turns, [[segment[:2] for segment in part.segments] for part in self.sessions])


def _audio_of(sessions: Iterable[Session]) -> list[AudioSource]:
    return [session.audio for session in sessions]


def _train(audio: _Audio, channel: Channel) -> Diarizer:
    return train_diarizer(audio.recordings, channel)


def _diarize(voice_model: Step[Diarizer], audio: _Audio, channel: Channel, speakers: int) -> list[Diarization]:
    return diarize_all(voice_model.load(), audio.recordings, channel, speakers) if audio.recordings else []


def _learn(
    voice_model: Step[Diarizer],
    voices: Step[list[Diarization]],
    names: list[str],
    train: _Audio,
    clips: _Audio,
    channel: Channel,
) -> Diarizer:
    found = dict(zip(names, voices.load(), strict=True))
    diarizations = {session.name: found[session.name] for session in train.sessions if needs_diarizing(session)}
    return learn_interviewers(voice_model.load(), train.sessions, diarizations, clips.recordings, channel)


class DiarizationSteps:
    """The cached steps of diarization. Only the training sessions enter those that learn."""

    def __init__(self, folder: Folder, settings: Settings, train: Sequence[Session]) -> None:
        store, files = folder.diarization_store, TurnFiles(folder.diarization)
        self._store, self._channel, self._speakers = store, settings.audio.channel, settings.diarization.speakers
        self._planned: list[Step] = []
        clips = _Audio([AudioSource(path) for path in settings.diarization.interviewers])
        voice_model = self._voice_model = Step(store, "voice-model", _train, _Audio(_audio_of(train)), self._channel)
        names = [session.name for session in train if needs_diarizing(session)]
        # Turns that the user has corrected mark an interviewer, as a transcript does.
        edited = {name: files.path(name) for name in names if files.is_edited(files.path(name))}
        corrected = [_with_edited_turns(part, edited[part.name]) if part.name in edited else part for part in train]
        known, voices = _Audio(_audio_of(train), corrected), self._voices(train)
        self.diarizer = Step(store, "diarizer", _learn, voice_model, voices, names, known, clips, self._channel)

    def _voices(self, sessions: Sequence[Session]) -> Step[list[Diarization]]:
        audio = _Audio(_audio_of(filter(needs_diarizing, sessions)))
        self._planned.append(
            Step(self._store, "voices", _diarize, self._voice_model, audio, self._channel, self._speakers)
        )
        return self._planned[-1]

    def diarizations(self, splits: Splits) -> dict[str, Diarization]:
        """Return the voices of every session that needs them, by its name."""
        found: dict[str, Diarization] = {}
        for sessions in splits.values():
            names = [session.name for session in sessions if needs_diarizing(session)]
            found.update(zip(names, self._voices(sessions).load(), strict=True))
        return found

    def remove_older_steps(self) -> None:
        cache.keep_only(self._store, [self._voice_model, self.diarizer, *self._planned])


def attribute(splits: Splits, diarizer: Diarizer, found: Mapping[str, Diarization], files: TurnFiles) -> Attribution:
    """Give each diarized session its participant's turns, or those of its RTTM file if the user has edited that.

    If the roles are unclear in too many sessions, their turns are written, and the corpus is refused.
    """
    attribution, unclear, suspects = Attribution(), dict[str, Roles](), []
    for split, sessions in splits.items():
        attribution.splits[split] = []
        for session in sessions:
            kept: Session | None = session
            if session.name in found:
                diarization = found[session.name]
                roles = session_roles(diarizer, diarization, session.chosen_voice)
                attribution.rttms[session.name] = rttm_text(session.name, roles.diarization, roles.names)
                if files.is_edited(path := files.path(session.name)):
                    kept = _with_edited_turns(session, path)
                    attribution.rows.append(DiarizedSession(session.name, split, "edited"))
                else:
                    kept = with_roles(session, roles)
                    attribution.rows.append(_row(session, split, roles, is_kept=kept is not None))
                    if kept is None:
                        unclear[session.name] = roles
                    elif roles.is_one_voice and diarization.num_voices > 1 and not diarization.is_doubtful:
                        suspects.append(session.name)
            if kept:
                attribution.splits[split].append(kept)

    for split, sessions in splits.items():
        left_out = len(sessions) - len(attribution.splits[split])
        if left_out > MOST_UNCLEAR_SHARE * len(sessions):
            absent = [name for name in attribution.rttms if not files.path(name).exists()]
            files.write({name: attribution.rttms[name] for name in (*unclear, *absent)})
            in_split = {session.name: unclear[session.name] for session in sessions if session.name in unclear}
            raise IvecError(_refusal(f"{left_out} of the {len(sessions)} sessions of {split}", in_split, files.folder))
    attribution.notes = _notes(attribution.rows, unclear, suspects, files.folder)
    if unused := sorted({*files.edited_paths()} - {files.path(name) for name in found}):
        names = listed([path.name for path in unused])
        attribution.notes.append(f"No diarized session has these files' names, so they are not used: {names}.")
    return attribution


def _with_edited_turns(session: Session, path: Path) -> Session:
    turns = read_transcript(StoredFile(str(path)), [session.name], [PARTICIPANT], session.duration)
    advice = f"the name {PARTICIPANT} in that file, or with a study's transcript_speaker column"
    if session.chosen_voice and all(turn.label != PARTICIPANT for turn in turns):
        participant = require_speaker(str(path), turns, session.chosen_voice, advice)
    else:
        participant = find_participant(str(path), turns, [PARTICIPANT], advice) or ""
    own = [(turn.start, turn.stop) for turn in turns if turn.speaker == participant]
    others = [(turn.start, turn.stop) for turn in turns if turn.speaker != participant]
    channel = _channel_of(participant, path) if session.audio.channel is None else None
    if edited := with_turns(session, own, others, channel):
        return edited
    raise IvecError(f"{path} leaves no speech of the participant alone. Check its times and speakers.")


def _channel_of(participant: str, path: Path) -> int | None:
    """Return the participant's channel, counted from 0, if they have one and the other speakers have others."""
    lines = [line.split() for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines()]
    channels = [(speaker_key(line[7]) == participant, line[2]) for line in lines if len(line) > 7 and line[2].isdigit()]
    own, others = ({channel for is_own, channel in channels if is_own == wanted} for wanted in (True, False))
    return int(own.pop()) - 1 if len(own) == 1 and others and not own & others else None


def _row(session: Session, split: str, roles: Roles, *, is_kept: bool) -> DiarizedSession:
    diarization = roles.diarization
    outcome = "one voice" if roles.is_one_voice else "chosen" if roles.confidence is None else "found"
    own_seconds = float(diarization.seconds[roles.participant]) if is_kept and diarization.num_voices else None
    turn_confidence = diarization.confidence if diarization.num_voices > 1 else None
    figures = (own_seconds, diarization.separation, turn_confidence, roles.confidence)
    rounded = [None if figure is None else round(figure, 2) for figure in figures]
    return DiarizedSession(session.name, split, outcome if is_kept else "unclear", diarization.num_voices, *rounded)


def _unclear_lines(unclear: Mapping[str, Roles]) -> list[str]:
    return [
        f"{name}: {roles.reason or 'the participant never speaks alone'}. {roles.describe()}"
        for name, roles in list(unclear.items())[:_VOICES_DESCRIBED]
    ]


def _remedy(folder: Path) -> str:
    return (
        f"To choose, rename the participant's voice to {PARTICIPANT} in {folder.name}/SESSION.rttm, or put its name in "
        "a study's transcript_speaker column. Or give clips of the interviewers with --set "
        "diarization.interviewers=CLIP,CLIP."
    )


def _refusal(how_many: str, unclear: Mapping[str, Roles], folder: Path) -> str:
    more = list(unclear)[_VOICES_DESCRIBED:]
    return "\n".join(
        [
            f"It is unclear who the participant is in {how_many}, which is more than a tenth:",
            *(f"- {line}" for line in _unclear_lines(unclear)),
            *([f"- Likewise {listed(more, len(more))}."] if more else []),
            f"Their turns are in {folder}. {_remedy(folder)} If only the participants speak, take every recording "
            "whole with --set diarization.enabled=false.",
        ]
    )


def _notes(
    rows: Sequence[DiarizedSession], unclear: Mapping[str, Roles], suspects: Sequence[str], folder: Path
) -> list[str]:
    notes = []
    if diarized := sum(row.outcome in ("found", "chosen") for row in rows):
        notes.append(f"Diarization found the participant's turns in {diarized} session(s). See {folder.name}/.")
    if whole := [row.session for row in rows if row.outcome == "one voice"]:
        notes.append(f"Diarization heard one voice in {len(whole)} session(s), which are taken whole: {listed(whole)}.")
    if suspects:
        notes.append(
            f"No interviewer recurs, so the study counts as one of monologues. Listen to these for a second voice: "
            f"{listed(suspects, _VOICES_DESCRIBED)}."
        )
    if edited := [row.session for row in rows if row.outcome == "edited"]:
        notes.append(f"The turns of {len(edited)} session(s) were corrected by hand: {listed(edited)}.")
    if unclear:
        names = listed(unclear, len(unclear))
        notes.append(f"Left out {len(unclear)} session(s) whose roles are unclear: {names}. {_remedy(folder)}")
        notes += _unclear_lines(unclear)
    return notes
