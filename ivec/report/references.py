"""The works that a methods section can cite, and the forms in which they are listed."""

import re
import unicodedata
from typing import Literal, NamedTuple

from ivec.evaluation.labels import in_prose
from ivec.report.latex import latex_text


class Reference(NamedTuple):
    """One work. Its `authors` are `Surname, Initials`, joined by semicolons, and may end in `others`."""

    authors: str
    year: int
    title: str
    kind: Literal["article", "inproceedings", "incollection", "book"]
    venue: str
    volume: str = ""
    pages: str = ""

    @property
    def _surnames(self) -> list[str]:
        return [author.partition(",")[0] for author in self.authors.split("; ")]

    @property
    def key(self) -> str:
        """Its BibTeX key, such as `dehak2011`."""
        letters = re.sub("[^a-z]", "", unicodedata.normalize("NFD", self._surnames[0].lower()))
        return f"{letters}{self.year}"

    @property
    def short(self) -> str:
        """How a sentence cites it, such as `Dehak et al., 2011`."""
        names = self._surnames
        return f"{names[0]} et al., {self.year}" if len(names) > 2 else f"{' and '.join(names)}, {self.year}"

    def text(self) -> str:
        *named, last = self.authors.split("; ")
        authors = f"{', '.join(named)} et al." if last == "others" else in_prose([*named, last], "and")
        place = ", ".join(part for part in (self.venue, self.volume, self.pages.replace("-", "–")) if part)
        return f"{authors} ({self.year}). {self.title}. {place}."

    def bibtex(self) -> str:
        fields = {
            "author": latex_text(self.authors.replace("; ", " and ")),
            "title": f"{{{latex_text(self.title)}}}",
            {"article": "journal", "book": "publisher"}.get(self.kind, "booktitle"): latex_text(self.venue),
            "publisher" if self.kind == "incollection" else "volume": self.volume,
            "pages": self.pages.replace("-", "--"),
            "year": str(self.year),
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{self.kind}{{{self.key},\n{lines}}}\n"


# fmt: off
BOOTSTRAP = Reference(
    "Efron, B.; Tibshirani, R. J.", 1993, "An Introduction to the Bootstrap", "book", "Chapman & Hall",
)
CLLR = Reference(
    "Brümmer, N.; du Preez, J.", 2006, "Application-independent evaluation of speaker detection",
    "article", "Computer Speech and Language", "20", "230-275",
)
CONFORMAL = Reference(
    "Lei, J.; G'Sell, M.; Rinaldo, A.; Tibshirani, R. J.; Wasserman, L.", 2018,
    "Distribution-free predictive inference for regression",
    "article", "Journal of the American Statistical Association", "113", "1094-1111",
)
CORAL = Reference(
    "Sun, B.; Feng, J.; Saenko, K.", 2016, "Return of frustratingly easy domain adaptation",
    "inproceedings", "AAAI Conference on Artificial Intelligence", pages="2058-2065",
)
COVAREP = Reference(
    "Degottex, G.; Kane, J.; Drugman, T.; Raitio, T.; Scherer, S.", 2014,
    "COVAREP: a collaborative voice analysis repository for speech technologies",
    "inproceedings", "Proceedings of ICASSP", pages="960-964",
)
DAIC = Reference(
    "Gratch, J.; Artstein, R.; Lucas, G. M.; others", 2014,
    "The Distress Analysis Interview Corpus of human and computer interviews",
    "inproceedings", "Proceedings of LREC", pages="3123-3128",
)
EGEMAPS = Reference(
    "Eyben, F.; Scherer, K. R.; Schuller, B. W.; others", 2016,
    "The Geneva Minimalistic Acoustic Parameter Set (GeMAPS) for voice research and affective computing",
    "article", "IEEE Transactions on Affective Computing", "7", "190-202",
)
FOREST = Reference("Breiman, L.", 2001, "Random forests", "article", "Machine Learning", "45", "5-32")
ICC = Reference(
    "McGraw, K. O.; Wong, S. P.", 1996, "Forming inferences about some intraclass correlation coefficients",
    "article", "Psychological Methods", "1", "30-46",
)
IVECTOR = Reference(
    "Dehak, N.; Kenny, P. J.; Dehak, R.; Dumouchel, P.; Ouellet, P.", 2011,
    "Front-end factor analysis for speaker verification",
    "article", "IEEE Transactions on Audio, Speech, and Language Processing", "19", "788-798",
)
KALDI = Reference(
    "Povey, D.; Ghoshal, A.; Boulianne, G.; others", 2011, "The Kaldi speech recognition toolkit",
    "inproceedings", "IEEE Workshop on Automatic Speech Recognition and Understanding",
)
LENGTH_NORMALISATION = Reference(
    "Garcia-Romero, D.; Espy-Wilson, C. Y.", 2011,
    "Analysis of i-vector length normalization in speaker recognition systems",
    "inproceedings", "Proceedings of Interspeech",
)
MFCC = Reference(
    "Davis, S.; Mermelstein, P.", 1980,
    "Comparison of parametric representations for monosyllabic word recognition in continuously spoken sentences",
    "article", "IEEE Transactions on Acoustics, Speech, and Signal Processing", "28", "357-366",
)
NASIR = Reference(
    "Nasir, M.; Jati, A.; Shivakumar, P. G.; Nallan Chakravarthula, S.; Georgiou, P.", 2016,
    "Multimodal and multiresolution depression detection from speech and facial landmark features",
    "inproceedings", "Proceedings of the 6th International Workshop on Audio/Visual Emotion Challenge", pages="43-50",
)
OPENFACE = Reference(
    "Baltrušaitis, T.; Robinson, P.; Morency, L.-P.", 2016, "OpenFace: an open source facial behavior analysis toolkit",
    "inproceedings", "IEEE Winter Conference on Applications of Computer Vision", pages="1-10",
)
OPENSMILE = Reference(
    "Eyben, F.; Wöllmer, M.; Schuller, B.", 2010,
    "openSMILE: the Munich versatile and fast open-source audio feature extractor",
    "inproceedings", "Proceedings of the 18th ACM International Conference on Multimedia", pages="1459-1462",
)
PITCH = Reference(
    "Boersma, P.", 1993,
    "Accurate short-term analysis of the fundamental frequency and the harmonics-to-noise ratio of a sampled sound",
    "article", "Proceedings of the Institute of Phonetic Sciences", "17", "97-110",
)
PLATT = Reference(
    "Platt, J.", 1999,
    "Probabilistic outputs for support vector machines and comparisons to regularized likelihood methods",
    "incollection", "Advances in Large Margin Classifiers", "MIT Press", "61-74",
)
PLDA = Reference(
    "Ioffe, S.", 2006, "Probabilistic linear discriminant analysis",
    "inproceedings", "European Conference on Computer Vision", pages="531-542",
)
QURESHI = Reference(
    "Qureshi, S. A.; Saha, S.; Hasanuzzaman, M.; Dias, G.", 2019,
    "Multitask representation learning for multimodal estimation of depression level",
    "article", "IEEE Intelligent Systems", "34", "45-52",
)
SVM = Reference(
    "Cortes, C.; Vapnik, V.", 1995, "Support-vector networks", "article", "Machine Learning", "20", "273-297",
)
TECC = Reference(
    "Georgogiannis, A.; Digalakis, V.", 2012,
    "Speech emotion recognition using non-linear Teager energy based features in noisy environments",
    "inproceedings", "Proceedings of EUSIPCO", pages="2045-2049",
)
UBM = Reference(
    "Reynolds, D. A.; Quatieri, T. F.; Dunn, R. B.", 2000, "Speaker verification using adapted Gaussian mixture models",
    "article", "Digital Signal Processing", "10", "19-41",
)
WHISPER = Reference(
    "Radford, A.; Kim, J. W.; Xu, T.; Brockman, G.; McLeavey, C.; Sutskever, I.", 2023,
    "Robust speech recognition via large-scale weak supervision",
    "inproceedings", "Proceedings of the 40th International Conference on Machine Learning",
)
# fmt: on

ALL = sorted(value for value in list(globals().values()) if isinstance(value, Reference))


def cite(*references: Reference) -> str:
    return f"({'; '.join(reference.short for reference in references)})"


def cited_in(text: str) -> list[Reference]:
    """Return the works that a text cites, in alphabetical order."""
    return [reference for reference in ALL if reference.short in text]
