FROM python:3.11-slim

RUN useradd --create-home --uid 1000 steadyfit && install -d -m 700 -o steadyfit /var/lib/steadyfit

WORKDIR /src
# torch is most of the image, so it gets a layer that a change to the source leaves alone.
COPY constraints.txt .
RUN pip install --no-cache-dir --constraint constraints.txt torch torchvision
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt .

USER steadyfit
WORKDIR /var/lib/steadyfit
ENV STEADYFIT_HOME=/var/lib/steadyfit HF_HOME=/var/lib/steadyfit/huggingface PYTHONUNBUFFERED=1
# Some of torch's CUDA kernels would be compiled on first use, and the image has no C compiler.
ENV TORCH_DISABLE_NATIVE_JIT=1
CMD ["steadyfit", "--help"]
