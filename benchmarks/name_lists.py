"""Further names for the benchmarks of tags from names. The lists and the rules here are model-written."""

import numpy as np
from PIL import Image

ABSENT_FOR_FITTING = (
    "kangaroo, octopus, walrus, hedgehog, gorilla, lion, wolf, squid, dolphin, frog, armadillo, chameleon, "
    "sloth, bison, lobster, volcano, tornado, geyser, iceberg, lava, accordion, saxophone, cello, banjo, "
    "tuba, microscope, stethoscope, typewriter, chainsaw, abacus, submarine, hovercraft, bulldozer, "
    "snowmobile, rickshaw, pyramid, windmill, oil rig, stonehenge, totem pole, astronaut, ballerina, "
    "beekeeper, archery, ice hockey, sushi, coconut, oyster, durian, taco, x-ray, chessboard, dartboard, "
    "treasure chest, handcuffs, dinosaur skeleton, bonsai, beehive, solar eclipse, jack-o'-lantern, violin, "
    "ladder, hammer, lighthouse, waterfall, camel, goat, deer, rabbit, squirrel, tractor, helicopter, "
    "ambulance, canoe, drum, trumpet, lemon, pineapple, waffle, lasagna, pancake, golf, volleyball, "
    "basketball, hockey, rugby, cricket, fox, moose, llama, donkey, leopard, rhinoceros, owl, peacock, "
    "flamingo, turtle, butterfly, hot air balloon, ferris wheel, roller coaster, fireworks, rainbow, castle, "
    "mosque, swimming pool, treadmill, washing machine, piano, chess, orchard, swamp, quarry, prison, casino,"
    " laboratory, factory, jungle, tundra, oasis, monastery, observatory, planetarium, spa, sauna, theatre, "
    "opera, courtroom, mine, dam, reef, lagoon, fjord, rice field, plantation, brewery, nightclub, gym, "
    "circus, carnival, funeral, graduation, baptism, halloween, easter, hiking, diving, yoga, pottery, "
    "astronomy, war, flood, wildfire, anime, map, screenshot, receipt, underwater, antarctica, egypt"
)
ABSENT_FOR_TESTING = (
    "koala, jellyfish, scorpion, crocodile, penguin, tiger, raccoon, starfish, snake, panda, platypus, otter, "
    "beaver, hippopotamus, snail, glacier, aurora, coral reef, cave, meteor, harp, bagpipes, trombone, "
    "xylophone, harmonica, telescope, wheelchair, sewing machine, anvil, syringe, space shuttle, combine "
    "harvester, zeppelin, tank, segway, igloo, pagoda, wind turbine, taj mahal, sphinx, samurai, scuba diver, "
    "sumo wrestler, fencing, bowling, artichoke, pomegranate, fondue, pretzel, popcorn, circuit board, "
    "roulette wheel, hourglass, crossbow, gas mask, cactus, spider web, fossil, barcode, trampoline"
)
ABSENT_EVERYDAY = (
    "alligator, anteater, antelope, badger, bat, beetle, cheetah, chimpanzee, crab, eagle, hamster, "
    "hummingbird, hyena, lynx, meerkat, ostrich, parrot, pelican, pig, seal, shark, swan, whale, canyon, "
    "desert, lightning, sand dune, vineyard, guitar, flute, tambourine, microphone, binoculars, compass, "
    "globe, screwdriver, wrench, axe, shovel, lawn mower, wheelbarrow, vacuum cleaner, hair dryer, iron, "
    "stapler, calculator, crutch, sword, kayak, forklift, limousine, golf cart, cable car, parachute, rocket,"
    " tent, hammock, fireplace, greenhouse, barn, skyscraper, cemetery, aquarium, escalator, clown, "
    "firefighter, magician, karate, gymnastics, badminton, table tennis, boxing, billiards, ice skating, rock"
    " climbing, watermelon, mango, avocado, eggplant, pumpkin, corn, garlic, spaghetti, dumpling, croissant, "
    "ice cream, omelette, lollipop, snowman, balloon, trophy, jigsaw puzzle, playing cards, dice, high heels,"
    " wedding dress, sunflower, palm tree, mushroom, seashell"
)
"""A second list for testing, of things that everyday photos come close to, and sometimes do show."""
_INDOORS = "couch,bed,toilet,tv,laptop,mouse,remote,oven,sink,refrigerator,toothbrush"
_OUTDOORS = (
    "car,motorcycle,airplane,bus,train,truck,traffic light,fire hydrant,parking meter,horse,sheep,cow,elephant,"
    "zebra,giraffe,skis,kite,baseball bat"
)


def absent(training):
    """Names of things that the collections hardly ever show. No image was checked, so a few tags may be right."""
    return (ABSENT_FOR_FITTING if training else ABSENT_FOR_TESTING).split(", ")


def broad(coco):
    """For broad names, each image's truth: 1, 0, or −1 where COCO's labels do not tell."""

    def shows(names):
        return coco.only(names.split(",")).truth.any(axis=1).astype(np.int8)

    indoors, outdoors = shows(_INDOORS), shows(_OUTDOORS)
    return {
        **dict.fromkeys(["people", "persona", "人"], shows("person")),
        "vehicle": shows("car,motorcycle,airplane,bus,train,truck"),
        "animal": shows("cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe"),
        "indoors": np.where(indoors == outdoors, -1, indoors),
        "outdoors": np.where(indoors == outdoors, -1, outdoors),
        "black and white": np.array([_is_grey(file) for file in coco.files], np.int8),
    }


def _is_grey(file):
    with Image.open(file) as image:
        image.draft("RGB", (40, 40))
        return np.ptp(np.asarray(image.convert("RGB")), axis=2).mean() < 3
