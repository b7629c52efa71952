"""The same jobs, as a user of another tool would write them."""

import numpy as np
import pyroomacoustics as pra
import soundfile
import soxr
from scipy import signal

DOA = {"srp-phat": "SRP", "music": "MUSIC", "normmusic": "NormMUSIC"}


def layout(made, record):
    """The size, rt60, source and microphones (3, mics) of one of our records. Its array must not be turned."""
    labels = made.labels
    mics = labels["array_position"][record] + made.header.mics
    return labels["room_size"][record], labels["rt60"][record], labels["source_position"][record, 0], mics.T


def pyroom(size, rt60, source, mics, rate, bands=None):
    """A room with its responses computed, set up by `inverse_sabine`."""
    if bands is not None:  # the order must last for the slowest band
        rt60 = pra.inverse_sabine(1.0, size)[0] / min(bands)
    absorption, order = pra.inverse_sabine(rt60, size)
    if bands is not None:
        absorption = {"coeffs": bands, "center_freqs": [125 * 2**k for k in range(len(bands))]}
    room = pra.ShoeBox(size, fs=rate, materials=pra.Material(absorption), max_order=order)
    room.add_source(source)
    room.add_microphone_array(mics)
    room.compute_rir()
    return room


def pyroom_doa(method, mics, rate, nfft, band):
    """A function from audio (mics, samples) to degrees, on a grid of one degree."""
    doa = pra.doa.algorithms[DOA[method]](mics[:, :2].T, rate, nfft, azimuth=np.radians(np.arange(360)))

    def locate(audio):
        doa.locate_sources(signal.stft(audio, nperseg=nfft, boundary=None, padded=False)[2], freq_range=list(band))
        return np.degrees(doa.azimuth_recon[0])

    return locate


def pyroom_pipeline(made, files):
    """Simulate, convolve 1024 steady samples, add noise, localize and score. Convolves only what it needs."""
    generator, errors = np.random.default_rng(0), []
    locate = pyroom_doa("srp-phat", made.header.mics, 44100, 1024, (100, 4000))
    for record in range(len(made)):
        responses = [h[0] for h in pyroom(*layout(made, record), 44100).rir]
        dry, rate = soundfile.read(files[generator.integers(len(files))])
        needed = max(map(len, responses)) + 1024
        dry = np.resize(soxr.resample(dry[generator.integers(len(dry) // 2) :][: 2 * rate], rate, 44100), needed)
        clip = np.array([signal.fftconvolve(dry, h, "valid")[-1024:] for h in responses])
        clip += generator.normal(0, clip.std() * 10 ** (-10 / 20), clip.shape)
        errors.append(abs((locate(clip) - made.labels["azimuth"][record, 0] + 180) % 360 - 180))
    return np.mean(errors)


def pyroom_walk(made, rate):
    """A room for each point of the first record's path, and its piece of the signal through that room."""
    size, rt60, _, mics = layout(made, 0)
    path, hop = made.labels["source_path"][0, 0], round(made.labels["path_time"][0, 1] * rate)
    dry, wet = np.random.default_rng(0).standard_normal((len(path), 2 * hop)), np.zeros((mics.shape[1], 20 * rate))
    for point, source in enumerate(path):
        for mic, (response,) in enumerate(pyroom(size, rt60, source, mics, rate).rir):
            part = signal.fftconvolve(dry[point] * np.bartlett(2 * hop), response)
            wet[mic, point * hop : point * hop + len(part)] += part
    return wet


def rir_generator(size, rt60, source, mics, rate):
    import rir_generator

    return rir_generator.generate(343, rate, mics.T, source, size, reverberation_time=rt60, nsample=int(rt60 * rate))


def torchrir(size, rt60, source, mics, rate):
    from torchrir import MicrophoneArray, Room, Source, StaticScene
    from torchrir.config import SimulationConfig
    from torchrir.sim import simulate

    absorption, order = pra.inverse_sabine(rt60, size)
    room = Room.shoebox(size=size.tolist(), fs=rate, beta=[float(np.sqrt(1 - absorption))] * 6)
    scene = StaticScene(
        room=room,
        sources=Source.from_positions([source.tolist()]),
        mics=MicrophoneArray.from_positions(mics.T.tolist()),
    )
    return simulate(scene, SimulationConfig(max_order=order, tmax=float(rt60)))


def image_count(size, source, centre, metres):
    """How many images of a box lie within so many metres."""
    squares = []
    for length, s, c in zip(size, source, centre, strict=True):
        cells = 2 * length * np.arange(-int(metres / length) - 1, int(metres / length) + 2)
        squares.append((np.concatenate([cells + s, cells - s]) - c) ** 2)
    return int((squares[0][:, None, None] + squares[1][:, None] + squares[2] < metres**2).sum())
