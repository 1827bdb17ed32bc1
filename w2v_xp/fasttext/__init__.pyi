from .functions import (
    load_model as load_model,
    tokenize as tokenize,
    train_supervised as train_supervised,
    train_unsupervised as train_unsupervised,
)
from .models import BOW as BOW, EOS as EOS, EOW as EOW, FastTextModel as FastTextModel
from .subword_model import (
    FastText as FastText,
    load_facebook_model as load_facebook_model,
    save_facebook_model as save_facebook_model,
)
from .supervised import SupervisedModel as SupervisedModel
from .unsupervised import UnsupervisedModel as UnsupervisedModel
