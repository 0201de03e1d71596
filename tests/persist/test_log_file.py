import pytest

from streamclf.persist import log_file


def test_every_cut_keeps_the_whole_frames_and_every_flip_is_noticed(tmp_path):
    frames, ends = [b"first", b"\0SCF in the second", b"third"], []
    log = log_file.LogFile(tmp_path / "log")
    for frame in frames:
        log.append(frame)
        ends.append(log.size)
    log.close()
    data = (tmp_path / "log").read_bytes()
    for at in range(len(data)):
        assert log_file.read_frames(data[:at])[0] == frames[: sum(end <= at for end in ends)]
        flipped = data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :]
        if at < ends[1]:
            with pytest.raises(log_file.DamagedLogError):
                log_file.read_frames(flipped)
        else:
            assert log_file.read_frames(flipped) == (frames[:2], ends[1])
