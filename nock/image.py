"""The catalog's image datasets, as builder classes."""

from nock.datasets.beans import Beans
from nock.datasets.cifar import Cifar10, Cifar100
from nock.datasets.digits import Digits
from nock.datasets.emnist import EMNIST
from nock.datasets.fashion_mnist import FashionMNIST
from nock.datasets.imagenette import Imagenette
from nock.datasets.kmnist import KMNIST
from nock.datasets.mnist import MNIST
from nock.datasets.oxford_iiit_pet import OxfordIIITPet
from nock.datasets.rock_paper_scissors import RockPaperScissors
from nock.datasets.tf_flowers import TFFlowers

__all__ = [
    "EMNIST",
    "KMNIST",
    "MNIST",
    "Beans",
    "Cifar10",
    "Cifar100",
    "Digits",
    "FashionMNIST",
    "Imagenette",
    "OxfordIIITPet",
    "RockPaperScissors",
    "TFFlowers",
]
