// Launches that differ only in which bytes have been written, so that none may be taken for a repeat of another.
__global__ void first_word(int *data) { data[0] = 5; }

__global__ void second_word(int *out, const int *data) { *out = data[1]; }

int main() {
    int *out, *data;
    cudaMalloc(&out, sizeof(int));
    for (int round = 0; round < 8; round++) {
        cudaMalloc(&data, 256);
        if (round == 4 || round == 5) cudaMemset(data, 0, 256);
        first_word<<<1, 1>>>(data);
        second_word<<<1, 1>>>(out, data);
        cudaFree(data);
    }
}
