#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
struct Rows_0
{
    float device* data_0;
    long stride_0;
};
float device* row_of_0(const Rows_0 thread* rows_0, int row_0)
{
    return rows_0->data_0 + long(row_0) * rows_0->stride_0;
}
int size_bits_0(float x_0)
{
    return (as_type<int>((x_0))) & int(2147483647);
}
bool is_finite_0(float x_1)
{
    return (size_bits_0(x_1)) < int(2139095040);
}
ulong rank_of_0(float logit_0, int token_0)
{
    if(!is_finite_0(logit_0))
    {
        return 18446744073709551615ULL;
    }
    uint bits_0;
    if((size_bits_0(logit_0)) == int(0))
    {
        bits_0 = 0U;
    }
    else
    {
        bits_0 = (as_type<uint>((logit_0)));
    }
    if((bits_0 >> 31U) != 0U)
    {
        bits_0 = ~bits_0;
    }
    else
    {
        bits_0 = bits_0 | 2147483648U;
    }
    return (ulong(bits_0) << 32U) | ulong(~uint(token_0));
}
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_0;
    int source_0;
    int token_1;
};
struct SnapshotInfo_0
{
    int tokens_0;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_1;
    int position_1;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_1;
    int position_2;
    int table_0;
    int split_0;
    int first_0;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_2;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_1;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct Likely_0
{
    float logit_1;
    int token_2;
};
struct TopKArgs_0
{
    Batch_0 device* batch_0;
    Rows_0 logits_0;
    int vocabulary_0;
    int group_size_0;
    ulong device* group_bests_0;
    Likely_0 device* out_0;
};
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    atomic<int> threadgroup* found_count_0;
    array<ulong, int(256)> threadgroup* bests_0;
    array<int, int(64)> threadgroup* groups_0;
    array<ulong, int(1024)> threadgroup* found_0;
};
void collect_0(TopKArgs_0 device* args_0, float device* logits_1, int k_0, int thread_0, KernelContext_0 thread* kernelContext_0)
{
    ulong _S1 = (*kernelContext_0->bests_0)[(*kernelContext_0->groups_0)[k_0 - int(1)]];
    int i_0 = thread_0;
    for(;;)
    {
        if(i_0 < (k_0 * args_0->group_size_0))
        {
        }
        else
        {
            break;
        }
        int _S2 = i_0 / args_0->group_size_0;
        int _S3 = (*kernelContext_0->groups_0)[_S2] * args_0->group_size_0;
        int _S4 = i_0 % args_0->group_size_0;
        int token_3 = _S3 + _S4;
        ulong rank_0;
        if(token_3 < (args_0->vocabulary_0))
        {
            rank_0 = rank_of_0(*(logits_1 + token_3), token_3);
        }
        else
        {
            rank_0 = 0ULL;
        }
        bool _S5;
        if(token_3 >= (args_0->vocabulary_0))
        {
            _S5 = true;
        }
        else
        {
            _S5 = rank_0 < _S1;
        }
        if(_S5)
        {
            i_0 = i_0 + int(256);
            continue;
        }
        int place_0 = atomic_fetch_add_explicit(kernelContext_0->found_count_0, int(1), memory_order_relaxed);
        if(place_0 < int(1024))
        {
            (*kernelContext_0->found_0)[place_0] = rank_0;
        }
        i_0 = i_0 + int(256);
    }
    return;
}
Likely_0 Likely_x24init_0(float logit_2, int token_4)
{
    thread Likely_0 _S6;
    (&_S6)->logit_1 = logit_2;
    (&_S6)->token_2 = token_4;
    return _S6;
}
int token_of_0(ulong rank_1)
{
    return int(~uint(rank_1));
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_0 [[threadgroup_position_in_grid]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    int other_0;
    thread KernelContext_0 kernelContext_1;
    (&kernelContext_1)->constants_0 = constants_1;
    threadgroup atomic<int> found_count_1;
    (&kernelContext_1)->found_count_0 = &found_count_1;
    threadgroup array<ulong, int(256)> bests_1;
    (&kernelContext_1)->bests_0 = &bests_1;
    threadgroup array<int, int(64)> groups_1;
    (&kernelContext_1)->groups_0 = &groups_1;
    threadgroup array<ulong, int(1024)> found_1;
    (&kernelContext_1)->found_0 = &found_1;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    TopKArgs_0 device* args_1 = (TopKArgs_0 device*)constants_1->arguments_0;
    int _S7 = int3(block_0).x;
    if(_S7 >= (args_1->batch_0->count_2))
    {
        return;
    }
    int k_1 = args_1->batch_0->top_k_0;
    thread Rows_0 _S8 = args_1->logits_0;
    float device* _S9 = row_of_0(&_S8, _S7);
    bool _S10 = sv_groupindex_0 == int(0);
    if(_S10)
    {
        atomic_store_explicit((&kernelContext_1)->found_count_0, int(0), memory_order_relaxed);
    }
    ulong device* _S11 = args_1->group_bests_0 + (_S7 * int(256) + sv_groupindex_0);
    ulong _S12 = *_S11;
    (*(&kernelContext_1)->bests_0)[sv_groupindex_0] = *_S11;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    int i_1 = int(0);
    int place_1 = int(0);
    for(;;)
    {
        if(i_1 < int(256))
        {
        }
        else
        {
            break;
        }
        if(((*(&kernelContext_1)->bests_0)[i_1]) > _S12)
        {
            other_0 = int(1);
        }
        else
        {
            other_0 = int(0);
        }
        int place_2 = place_1 + other_0;
        i_1 = i_1 + int(1);
        place_1 = place_2;
    }
    if(_S12 == 18446744073709551615ULL)
    {
        int _S13 = atomic_fetch_add_explicit((&kernelContext_1)->found_count_0, int(1025), memory_order_relaxed);
    }
    else
    {
        if(place_1 < k_1)
        {
            (*(&kernelContext_1)->groups_0)[place_1] = sv_groupindex_0;
        }
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    int _S14 = atomic_load_explicit((&kernelContext_1)->found_count_0, memory_order_relaxed);
    bool finite_0 = _S14 == int(0);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if(finite_0)
    {
        collect_0(args_1, _S9, k_1, sv_groupindex_0, &kernelContext_1);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    Likely_0 device* results_0 = args_1->out_0 + _S7 * k_1;
    int count_3 = atomic_load_explicit((&kernelContext_1)->found_count_0, memory_order_relaxed);
    if(count_3 > int(1024))
    {
        if(_S10)
        {
            *(results_0 + int(0)) = Likely_x24init_0(0.0f, int(-1));
        }
        return;
    }
    i_1 = sv_groupindex_0;
    for(;;)
    {
        if(i_1 < count_3)
        {
        }
        else
        {
            break;
        }
        other_0 = int(0);
        int at_1 = int(0);
        for(;;)
        {
            if(other_0 < count_3)
            {
            }
            else
            {
                break;
            }
            if(((*(&kernelContext_1)->found_0)[other_0]) > (*(&kernelContext_1)->found_0)[i_1])
            {
                place_1 = int(1);
            }
            else
            {
                place_1 = int(0);
            }
            int at_2 = at_1 + place_1;
            other_0 = other_0 + int(1);
            at_1 = at_2;
        }
        if(at_1 < k_1)
        {
            *(results_0 + at_1) = Likely_x24init_0(*(_S9 + token_of_0((*(&kernelContext_1)->found_0)[i_1])), token_of_0((*(&kernelContext_1)->found_0)[i_1]));
        }
        i_1 = i_1 + int(256);
    }
    return;
}
