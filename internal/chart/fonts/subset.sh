#!/bin/bash
# Rebuilds this folder's fonts from Debian's fonts-noto-core, fonts-wqy-microhei and python3-fonttools.
# Their licences are in docs/font-licenses.txt.
set -euo pipefail
cd "$(dirname "$0")"
system=/usr/share/fonts/truetype

# subset NAME FILE OPTION... keeps some of a font's glyphs, with no hinting.
subset() {
	local name=$1
	shift
	/usr/bin/python3 -m fontTools.subset "$@" --no-hinting --name-IDs='*' --output-file="$name.ttf"
	gzip -9 --no-name --force "$name.ttf"
}

european=20-36F,370-52F,1E00-20CF,2100-22FF
subset Regular "$system/noto/NotoSans-Regular.ttf" --unicodes=$european
subset Bold "$system/noto/NotoSans-Bold.ttf" --unicodes=$european
for script in Arabic Armenian Bengali Devanagari Ethiopic Georgian Gujarati Gurmukhi Hebrew Kannada Khmer Lao \
	Malayalam Myanmar Sinhala Tamil Telugu Thai; do
	subset $script "$system/noto/NotoSans$script-Regular.ttf" --unicodes='*'
done

# The characters of the national standards: GB 2312, JIS X 0208, Big5's first level and KS X 1001's Hangul.
/usr/bin/python3 - >common.txt <<'PYTHON'
for codec, first, last in ("gb2312", 0xA1, 0xF7), ("euc_jp", 0xA1, 0xF4), ("big5", 0xA1, 0xC6), ("euc_kr", 0xA1, 0xC8):
    for lead in range(first, last + 1):
        for trail in range(0x40, 0xFF):
            text = bytes([lead, trail]).decode(codec, "ignore")
            print("".join(f"{ord(c):X}\n" for c in text), end="")
PYTHON
subset EastAsian "$system/wqy/wqy-microhei.ttc" --font-number=0 --unicodes-file=common.txt \
	--unicodes=20,3000-30FF,FF00-FFEF
rm common.txt
