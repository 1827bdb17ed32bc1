# The public names. `__init__.py` reads this file, and so do type checkers.
from . import fasttext as fasttext
from .backend import (
    Device as Device,
    get_xp as get_xp,
    resolve_device as resolve_device,
    to_cpu as to_cpu,
    to_gpu as to_gpu,
    use_device as use_device,
)
from .classification.classifier import Classifier as Classifier
from .compat.corpora import (
    LineSentence as LineSentence,
    PathLineSentences as PathLineSentences,
    Text8Corpus as Text8Corpus,
    simple_preprocess as simple_preprocess,
)
from .corpus.corpus import Corpus as Corpus, read_corpus as read_corpus
from .corpus.demo import demo_corpus as demo_corpus, save_demo_corpus as save_demo_corpus
from .corpus.events.log import EventLog as EventLog
from .corpus.readers.text import TextCorpus as TextCorpus
from .errors import (
    ArrayError as ArrayError,
    CorpusError as CorpusError,
    DeviceError as DeviceError,
    DivergenceError as DivergenceError,
    FormatError as FormatError,
    MissingExtraError as MissingExtraError,
    OptionError as OptionError,
    StateError as StateError,
    UnknownWordError as UnknownWordError,
    W2VError as W2VError,
)
from .fasttext import (
    FastText as FastText,
    load_facebook_model as load_facebook_model,
    save_facebook_model as save_facebook_model,
)
from .graphs.evaluation import (
    evaluate_links as evaluate_links,
    evaluate_node_labels as evaluate_node_labels,
)
from .graphs.walks import RandomWalks as RandomWalks
from .nn.bags import EmbeddingBag as EmbeddingBag
from .nn.base import Model as Model
from .nn.gradient_check import check_gradients as check_gradients
from .nn.gradients import RowGradient as RowGradient
from .nn.layers import (
    Embedding as Embedding,
    EmbeddingDot as EmbeddingDot,
    MatMul as MatMul,
    SigmoidWithLoss as SigmoidWithLoss,
    SoftmaxWithLoss as SoftmaxWithLoss,
    sigmoid as sigmoid,
    softmax as softmax,
)
from .nn.losses import (
    HierarchicalSoftmaxLoss as HierarchicalSoftmaxLoss,
    NegativeSamplingLoss as NegativeSamplingLoss,
    UnigramSampler as UnigramSampler,
)
from .nn.models import CBOW as CBOW, SkipGram as SkipGram
from .nn.optimizers import (
    SGD as SGD,
    AdaGrad as AdaGrad,
    Adam as Adam,
    Momentum as Momentum,
    Nesterov as Nesterov,
    Optimizer as Optimizer,
    RMSprop as RMSprop,
)
from .phrases.models import (
    ENGLISH_CONNECTOR_WORDS as ENGLISH_CONNECTOR_WORDS,
    FrozenPhrases as FrozenPhrases,
    Phraser as Phraser,
    Phrases as Phrases,
)
from .textbook.helpers import (
    analogy as analogy,
    convert_one_hot as convert_one_hot,
    cos_similarity as cos_similarity,
    create_contexts_target as create_contexts_target,
    create_pairs as create_pairs,
    most_similar as most_similar,
    preprocess as preprocess,
)
from .textbook.models import SimpleCBOW as SimpleCBOW, SimpleSkipGram as SimpleSkipGram
from .textbook.trainer import Trainer as Trainer
from .training.monitoring.callbacks import (
    Callback as Callback,
    CallbackAny2Vec as CallbackAny2Vec,
    EarlyStopping as EarlyStopping,
    Evaluation as Evaluation,
)
from .training.trimming import (
    RULE_DEFAULT as RULE_DEFAULT,
    RULE_DISCARD as RULE_DISCARD,
    RULE_KEEP as RULE_KEEP,
)
from .tuning.backtest import (
    RecommendationScore as RecommendationScore,
    evaluate_recommendations as evaluate_recommendations,
)
from .tuning.tuner import Tuned as Tuned, tune as tune
from .vectors.facebook import load_facebook_vectors as load_facebook_vectors
from .vectors.keyed_vectors import (
    FastTextKeyedVectors as FastTextKeyedVectors,
    KeyedVectors as KeyedVectors,
)
from .word2vec import Word2Vec as Word2Vec

__version__: str
